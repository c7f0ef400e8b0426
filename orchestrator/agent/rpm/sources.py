"""Getting files to where a build reads them."""

import contextlib
import http.client
import os
import shutil
import urllib.request
from typing import List

from .. import files

SILENCE_SECONDS = 60


def download(url: str, path: str) -> str:
    """Why it failed, or nothing. The file appears only when it is whole."""
    draft = f"{path}.{files.unique()}.new"
    try:
        os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
        # Some mirrors answer a browser, or Python's default name, with a web page.
        request = urllib.request.Request(url, headers={"User-Agent": "orchestrator", "Accept": "*/*"})
        with urllib.request.urlopen(request, timeout=SILENCE_SECONDS) as answer, open(draft, "wb") as file:
            shutil.copyfileobj(answer, file, 1 << 20)
            if getattr(answer, "length", None):
                return f"the connection ended after {file.tell()} bytes"
        os.rename(draft, path)
    except (OSError, ValueError, http.client.HTTPException) as error:
        return str(error)
    finally:
        files.remove(draft)
    return ""


def link(source: str, destination: str, names: List[str]) -> None:
    """Hard links, or copies on another filesystem. Not symbolic links: mock would not see where they lead."""
    for name in names:
        path = os.path.join(destination, name)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        try:
            with contextlib.suppress(FileExistsError):
                os.link(os.path.join(source, name), path)
        except OSError:
            draft = f"{path}.{files.unique()}.new"
            shutil.copy2(os.path.join(source, name), draft)
            os.rename(draft, path)

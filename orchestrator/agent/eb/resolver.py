"""The program that plans: what `eb --robot` would build, found by parsing each recipe once."""

from typing import Any, Dict

from . import session, shortcuts


def main() -> None:
    session.serve(_resolve)


def _resolve(question: Dict[str, Any], scratch: str) -> Dict[str, Any]:
    shortcuts.import_easybuild()
    shortcuts.take()
    configured = session.Session(question, scratch)
    from . import planning  # its imports need a configured EasyBuild to be cheap and harmless

    return planning.plan(configured, question)

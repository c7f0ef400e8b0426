"""A run as one document to share."""

from typing import Literal

from orchestrator.model.views import RunView
from orchestrator.reports import junit, markdown, page
from orchestrator.reports.summary import Summary


def render(run: RunView, format: Literal["html", "markdown", "junit"]) -> str:
    writers = {"html": page.write, "markdown": markdown.write, "junit": junit.write}
    return writers[format](Summary(run))

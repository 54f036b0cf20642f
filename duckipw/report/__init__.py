"""A fit shown to people: the HTML report, its plots one by one, and the notebook display."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from duckipw.disclosure import Answers
from duckipw.errors import IpwError
from duckipw.report import output, page
from duckipw.report.findings import Findings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["plot", "summary_html", "write_report"]


def write_report(fit: Answers, path: str | os.PathLike[str], **arguments: Any) -> Path:
    """Write one self-contained HTML file. Takes the arguments of the macros, and those in options.py."""
    target = output.checked(path)
    output.write(target, page.report(Findings(fit, arguments)))
    return target


def plot(fit: Answers, name: str, **arguments: Any) -> "Figure":
    """One of the report's plots: love, calibration, overlap, weights, forest or sensitivity."""
    from duckipw.report import plots

    return plots.draw(name, Findings(fit, arguments))


def summary_html(fit: Answers) -> str:
    """The answer and its verdict for a notebook, or the reason why there is none."""
    try:
        return page.summary(Findings(fit, {}))
    except IpwError as error:
        return page.render("summary.html", title=page.title(fit), problem=str(error))

"""The plots by name."""

from collections.abc import Callable
from functools import partial

from matplotlib.figure import Figure

from duckipw.errors import InputError, did_you_mean
from duckipw.report import audit_plots, canvas, curves, effect_plots
from duckipw.report.findings import Findings
from duckipw.sections import SECTIONS

PLOTS: dict[str, Callable[[Findings], audit_plots.Drawn]] = {
    "love": audit_plots.love,
    "calibration": audit_plots.calibration,
    "overlap": audit_plots.overlap,
    "weights": audit_plots.weights,
    "forest": effect_plots.forest,
    "sensitivity": effect_plots.sensitivity,
    **{name: partial(curves.draw, section, section.curve) for name, section in SECTIONS.items() if section.curve},
}


def draw(name: str, findings: Findings) -> Figure:
    if name not in PLOTS:
        raise InputError(f"There is no plot {name!r}. {did_you_mean(str(name), PLOTS)}")
    with canvas.style():
        figure, notes = PLOTS[name](findings)
        if name != "forest":
            notes.append("The groups are pooled." if findings.fit.request["by"] else "")
            notes.append("The segments are pooled." if findings.given.get("segment") else "")
        return canvas.finish(figure, *notes)


def svg(name: str, findings: Findings) -> str:
    return canvas.inline_svg(draw(name, findings), name)

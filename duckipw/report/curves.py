"""The plot of a section that duckipw.sections declares."""

import numpy as np

from duckipw.errors import InputError
from duckipw.report import canvas, further, wording
from duckipw.report.audit_plots import Drawn
from duckipw.report.findings import Findings, grouped
from duckipw.sections.section import Curve, Section

MOST_PANELS = 4


def draw(section: Section, curve: Curve, findings: Findings) -> Drawn:
    rows = [row for row in findings.overall(section.macro, **curve.arguments) if row[curve.x] is not None]
    if all(row[curve.y] is None for row in rows):
        raise InputError("There is no estimate to draw.")
    questions = list(grouped(rows, *curve.panels).values())
    figure, axes = canvas.tiles(min(len(questions), MOST_PANELS), 2.8)
    for panel, same in zip(axes, questions, strict=False):
        x = np.array([row[curve.x] for row in same])
        y, low, high = (np.array([row[name] for row in same], dtype=float) for name in (curve.y, "ci_low", "ci_high"))
        if curve.reference is not None:
            panel.axhline(curve.reference, color=canvas.NAIVE, linewidth=0.8)
        if curve.cumulative:
            panel.plot([0, x[-1]], [0, y[-1]], "--", color=canvas.NAIVE, linewidth=0.8, label="In random order")
            x, y, low, high = (np.append(0, values) for values in (x, y, low, high))
            same = [same[0] | {"status": "ok"}, *same]
        if curve.band:
            start, end = (np.array([row[f"band_{side}"] for row in same], dtype=float) for side in ("low", "high"))
            panel.vlines(
                x, start, end, color=canvas.WEIGHTED, alpha=0.2, linewidth=6, label="Band for all points at once"
            )
            panel.locator_params(axis="x", integer=True)
        if curve.joined:
            panel.fill_between(x, low, high, color=canvas.WEIGHTED, alpha=0.15, lw=0)
        else:
            panel.vlines(x, low, high, color=canvas.WEIGHTED, linewidth=1.4)
        panel.plot(x, y, "o-" if curve.joined else "o", color=canvas.WEIGHTED, markersize=3.5, linewidth=1.2)
        if (failing := np.array([row["status"] != "ok" for row in same]) & np.isfinite(y)).any():
            panel.plot(x[failing], y[failing], "D", color=canvas.WARNING, markersize=4, label="Fails a check")
        panel.set(xlabel=further.heading(section, curve.x), ylabel=further.heading(section, curve.y))
        keys = [wording.label(same[0][name]) for name in curve.panels if name in section.keys]
        panel.set_title(wording.label(", ".join(filter(None, [wording.comparison(findings, same[0]), *keys])), 48))
    shown = wording.left_out(len(axes), len(questions), "panels")
    return figure, [f"With the {wording.interval_name(findings)} of each point.", shown]

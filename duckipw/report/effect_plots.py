"""Plots of the effects. Each outcome and contrast has a panel, as outcomes seldom share a unit."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, MaxNLocator

from duckipw.errors import InputError
from duckipw.report import canvas, wording
from duckipw.report.audit_plots import Drawn
from duckipw.report.findings import Findings, Row, attempt, grouped

MOST_LABELLED_CELLS = 30
MOST_CELLS_ON_ONE_PAGE = 12
MOST_RANKED_CELLS = 200
MOST_PANELS = 12
MOST_TALL_PANELS = 4
SCALES = {"difference": "Effect", "ratio": "Ratio", "odds_ratio": "Odds ratio"}


def forest(findings: Findings) -> Drawn:
    questions = grouped(findings.breakdown(findings.effect_macro), "outcome", "treated")
    pooled = attempt(lambda: {"rows": findings.effects()}).get("rows", []) if findings.cell_names else []
    overall = grouped(pooled, "outcome", "treated")
    cells = max(map(len, questions.values()))
    one_page = findings.options.one_page
    ranked = cells > (MOST_CELLS_ON_ONE_PAGE if one_page else MOST_LABELLED_CELLS)
    shown = list(questions)[: 1 if one_page else MOST_PANELS if cells <= 4 else MOST_TALL_PANELS]
    height = 2.8 if ranked else 0.65 + 0.23 * (cells + 1)
    figure, axes = canvas.panels(len(shown), 1, 0.55 + height * len(shown))
    notes = [wording.left_out(len(shown), len(questions), "outcomes and comparisons")]
    for panel, key in zip(axes, shown, strict=True):
        rows = questions[key]
        if ranked:
            note = _ranked(findings, panel, rows, overall.get(key, []))
            notes.append(f"{wording.comparison(findings, rows[0])}: {note}" if note and len(shown) > 1 else note)
        else:
            _labelled(findings, panel, rows, overall.get(key, []))
        unit = _in_unit(findings, panel.xaxis, rows[0]) if findings.scale == "difference" else ""
        panel.set_title(wording.label(wording.comparison(findings, rows[0]), 60) + unit)
    axes[-1].set_xlabel(f"{SCALES[findings.scale]} ({findings.estimand}) with its {wording.interval_name(findings)}")
    return figure, notes


def _labelled(findings: Findings, axes: Axes, cells: list[Row], overall: list[Row]) -> None:
    rows = overall + cells
    names = ["Overall"] * len(overall) + [wording.cell(row, 36) if findings.cell_names else "Weighted" for row in cells]
    texts = [_figures(findings, row) for row in rows]
    _intervals(findings, axes, rows, 1.6, 5.5)
    if findings.scale == "difference":
        naive = _column(rows, "naive_difference")
        places = np.arange(len(rows))
        if not findings.cell_names:  # there is room for a line of its own
            places += 1
            names.append("Naive")
            texts.append(wording.effect(findings, rows[0], "naive_difference"))
        axes.plot(naive, places, "o", color=canvas.NAIVE, mfc="white", zorder=1, label="Naive difference")
    axes.set_yticks(range(len(names)), names)
    figures = axes.secondary_yaxis("right")
    figures.set_yticks(range(len(texts)), texts)
    figures.tick_params(length=0, pad=12)
    figures.spines["right"].set_visible(False)
    if overall:
        axes.axhline(0.5, color=canvas.FAINT, linewidth=0.8)
    _effect_axis(findings, axes, len(names))


def _in_unit(findings: Findings, axis: Axis, row: Row) -> str:
    """Label a rate's axis in percentage points. Returns what the title must add."""
    unit = wording.difference_unit(findings, row)
    if unit == "pp":
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{round(100 * value, 12) + 0:g}".replace("-", "−")))
    return f" ({'percentage points' if unit == 'pp' else unit})" if unit else ""


def _figures(findings: Findings, row: Row) -> str:
    if row["estimate"] is None:
        return row["status"].replace("_", " ")
    return f"{wording.effect(findings, row)}  ({wording.effect_span(findings, row)})"


def _ranked(findings: Findings, axes: Axes, cells: list[Row], overall: list[Row]) -> str:
    """Too many to name: the spread of the estimates, from the highest to the lowest."""
    estimated = sorted((row for row in cells if row["estimate"] is not None), key=lambda row: -row["estimate"])
    ranks = np.linspace(0, len(estimated) - 1, min(len(estimated), MOST_RANKED_CELLS)).round().astype(int)
    rows = [estimated[rank] for rank in ranks]
    _intervals(findings, axes, rows, 0.5, 1.8)
    for row in overall:
        if row["estimate"] is not None:
            axes.axvline(row["estimate"], color=canvas.INK, linestyle="--", linewidth=0.9, label="Overall")
    axes.set_yticks([])
    axes.set_ylabel(wording.label(findings.cell_title, 24) + ", ranked")
    _effect_axis(findings, axes, len(rows))
    thinned = wording.left_out(len(rows), len(estimated), "estimates, evenly spaced in rank")
    absent = len(cells) - len(estimated)
    return f"{thinned} Not drawn, for lack of an estimate: {absent:,}.".strip() if absent else thinned


def _intervals(findings: Findings, axes: Axes, rows: list[Row], width: float, dot: float) -> None:
    axes.axvline(findings.no_effect, color=canvas.NAIVE, linewidth=0.8)
    for passed, colour, marker, name in (
        (False, canvas.WARNING, "D", "Weighted, fails a check"),
        (True, canvas.WEIGHTED, "o", "Weighted"),
    ):
        places = [k for k, row in enumerate(rows) if (row["status"] == "ok") == passed and row["estimate"] is not None]
        if chosen := [rows[k] for k in places]:
            # One broken line is far smaller in SVG than a line for each row.
            ends = np.column_stack([_column(chosen, "ci_low"), _column(chosen, "ci_high"), [np.nan] * len(chosen)])
            axes.plot(ends.ravel(), np.repeat(places, 3), color=colour, linewidth=width, alpha=0.75)
            axes.plot(_column(chosen, "estimate"), places, marker, color=colour, markersize=dot, label=name)


def _effect_axis(findings: Findings, axes: Axes, lines: int) -> None:
    axes.set_ylim(max(lines, 1) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    if findings.scale == "difference":
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    else:
        canvas.logarithmic(axes, "x")


def _column(rows: list[Row], name: str) -> np.ndarray:
    return np.array([row[name] for row in rows], dtype=float)


def sensitivity(findings: Findings) -> Drawn:
    bounded = [row for row in findings.sensitivity() if row["bound_low"] is not None]
    if not bounded:
        raise InputError("There is no estimate to put bounds on.")
    questions = list(grouped(bounded, "outcome", "treated").values())
    shown = questions[:MOST_TALL_PANELS]
    figure, axes = canvas.tiles(len(shown), 2.5)
    for panel, rows in zip(axes, shown, strict=True):
        gamma, low, high = (_column(rows, name) for name in ("gamma", "bound_low", "bound_high"))
        panel.axhline(0, color=canvas.NAIVE, linewidth=0.8)
        panel.fill_between(gamma, low, high, color=canvas.WEIGHTED, alpha=0.15, lw=0, label="Range of the estimate")
        for bound in (low, high):
            panel.plot(gamma, bound, "o-", color=canvas.WEIGHTED, markersize=3, linewidth=1)
        if (vanishes := rows[0]["gamma_to_vanish"]) is not None and vanishes <= gamma.max():
            panel.axvline(vanishes, color=canvas.WARNING, linestyle="--", linewidth=1, label="Could be zero from here")
        panel.set(xlabel="Hidden shift in the odds of treatment (Γ)", ylabel="Effect, as a difference")
        panel.set_title(
            wording.label(wording.comparison(findings, rows[0]), 36) + _in_unit(findings, panel.yaxis, rows[0])
        )
    return figure, [wording.left_out(len(shown), len(questions), "outcomes and comparisons")]

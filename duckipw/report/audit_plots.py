"""Plots of the scores, the weights and the balance that they give. Each comes with notes on what it leaves out."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from duckipw.disclosure import MIN_VALUES, is_enough
from duckipw.errors import InputError
from duckipw.limits import SMD_BAR
from duckipw.report import canvas, wording
from duckipw.report.findings import Findings, Row, attempt, grouped
from duckipw.report.score_bins import ScoreBins, choose_bins, finest_overlap
from duckipw.report.tables import least_balanced
from duckipw.sections.section import ARMS
from duckipw.spec.estimands import TRIAL_LABELS

Drawn = tuple[Figure, list[str]]
MOST_TERMS = 30
MOST_CONTRASTS = 4


def _sides(findings: Findings) -> list[tuple[str, str, str]]:
    names = map(str.capitalize, wording.sides(findings))
    return list(zip(ARMS, names, (canvas.TREATED, canvas.CONTROL), strict=True))


def love(findings: Findings) -> Drawn:
    rows = [row for row in findings.overall("balance") if row["smd_before"] is not None]
    if not rows:
        raise InputError("There is no balance to show: the fit has no covariates, or an arm has no rows.")
    terms = [
        max(same, key=lambda row: (row["balanced"] is False, abs(row["smd_after"] or 0)))
        for same in grouped(rows, "covariate", "level").values()
    ]
    shown = sorted(least_balanced(terms, MOST_TERMS), key=lambda row: -abs(row["smd_before"] or 0))
    figure, (axes,) = canvas.panels(1, 1, 1.1 + 0.21 * len(shown))
    places = np.arange(len(shown))
    before, after = (np.array([row[name] for row in shown], dtype=float) for name in ("smd_before", "smd_after"))
    fails = np.array([row["balanced"] is False for row in shown])
    axes.axvspan(-SMD_BAR, SMD_BAR, color=canvas.FAINT, linewidth=0, label=f"Within ±{SMD_BAR}")
    axes.axvline(0, color=canvas.NAIVE, linewidth=0.8)
    axes.hlines(places, before, after, color=canvas.NAIVE, linewidth=0.6)
    axes.plot(before, places, "o", color=canvas.NAIVE, markerfacecolor="white", label="Before weighting")
    axes.plot(after[~fails], places[~fails], "o", color=canvas.WEIGHTED, label="After")
    if fails.any():
        axes.plot(after[fails], places[fails], "D", color=canvas.WARNING, label="After, unequal in mean or spread")
    axes.set_yticks(places, [wording.term(row, 40) for row in shown])
    axes.tick_params(axis="y", length=0)
    gap = " minus ".join(wording.sides(findings))
    axes.set(ylim=(len(shown) - 0.4, -0.6), xlabel=f"Standardised mean difference, {gap}")
    return figure, [
        wording.left_out(len(shown), len(terms), "terms: the least balanced before and after weighting"),
        "Each term is drawn for the comparison in which it is least balanced." if len(rows) > len(terms) else "",
    ]


def overlap(findings: Findings) -> Drawn:
    bins, contrasts, notes = _binned(findings)
    figure, axes = canvas.panels(len(contrasts), 2, 0.4 + 2.4 * len(contrasts), sharey="row")
    for k, rows in enumerate(contrasts):
        for panel, stem, title in zip(axes[2 * k :], ("n", "weight"), ("Before weighting", "After"), strict=False):
            for (arm, name, colour), side in zip(_sides(findings), (1, -1), strict=True):
                whole = sum(row[f"{stem}_{arm}"] or 0 for row in rows) or 1
                shares = bins.sums(rows, f"{stem}_{arm}") / whole
                if stem == "weight":
                    shares *= is_enough(bins.sums(rows, f"n_{arm}"))
                panel.stairs(side * shares, bins.edges, fill=True, color=colour, label=name)
            panel.axhline(0, color="white", linewidth=0.8)
            panel.yaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{round(abs(100 * share), 6):g}%"))
            _score_axis(findings, panel, bins, ": ".join(filter(None, [wording.comparison(findings, rows[0]), title])))
        axes[2 * k].set_ylabel("Share of the arm")
    return figure, notes


def weights(findings: Findings) -> Drawn:
    bins, contrasts, notes = _binned(findings)
    figure, axes = canvas.tiles(len(contrasts), 2.5)
    middles = (bins.edges[1:] + bins.edges[:-1]) / 2
    for panel, rows in zip(axes, contrasts, strict=True):
        panel.axhline(1, color=canvas.NAIVE, linewidth=0.8)
        for arm, name, colour in _sides(findings):
            n, weight = bins.sums(rows, f"n_{arm}"), bins.sums(rows, f"weight_{arm}")
            if (held := is_enough(n) & (weight > 0)).any():
                average = sum(row[f"weight_{arm}"] or 0 for row in rows) / sum(row[f"n_{arm}"] for row in rows)
                panel.plot(middles[held], weight[held] / n[held] / average, "o-", ms=4, color=colour, label=name)

        panel.set_ylim(min(0.5, 0.8 * max(panel.dataLim.ymin, 1e-3)), max(2, 1.3 * panel.dataLim.ymax))
        canvas.logarithmic(panel, "y")
        panel.set_ylabel("Weight ÷ the arm's average")
        _score_axis(findings, panel, bins, wording.comparison(findings, rows[0]))
    heaviest = attempt(lambda: {"note": _heaviest(findings)}).get("note", "")
    return figure, ["Each point is the mean weight of the rows in one score bin.", heaviest, *notes]


def _heaviest(findings: Findings) -> str:
    """A bin's mean can hide one huge weight."""
    checks = grouped(findings.overall("diagnostics"), "metric")
    treated, control = (
        wording.percent(max(row["value"] or 0 for row in checks[f"max_weight_share_{arm}",])) for arm in ARMS
    )
    return f"The heaviest row has {treated} of its arm's weight among the treated, and {control} among the controls."


def calibration(findings: Findings) -> Drawn:
    bins, _, notes = _binned(findings)
    contrasts = _contrasts(findings, findings.overall("calibration", bins=bins.bins))[:MOST_CONTRASTS]
    figure, axes = canvas.tiles(len(contrasts), 3.0)
    for panel, rows in zip(axes, contrasts, strict=True):
        counts = bins.sums(rows, "n")
        histogram = panel.twinx()
        histogram.stairs(counts, bins.edges, fill=True, color=canvas.FAINT, label="Rows")
        histogram.set(ylim=(0, 1.6 * max(counts.max(), 1)), ylabel="Rows")
        histogram.yaxis.set_major_locator(MaxNLocator(4, integer=True))
        histogram.yaxis.set_major_formatter("{x:,.0f}")
        panel.set_zorder(1)
        panel.patch.set_visible(False)
        ends = bins.edges[[0, -1]]
        panel.plot(ends, ends, "--", color=canvas.NAIVE, linewidth=0.9, label="Perfect calibration")
        points = [row for row in rows if bins.holds(row) and is_enough(row["n"]) and row["mean_score"] is not None]
        panel.scatter(
            [row["mean_score"] for row in points],
            [row["share_treated"] for row in points],
            s=[5 + 40 * np.sqrt(row["n"] / counts.max()) for row in points],
            color=canvas.WEIGHTED,
            linewidths=0,
            clip_on=False,
            label="Score bin, sized by rows",
        )
        panel.set_ylabel(f"Share actually {wording.sides(findings)[0]}")
        _score_axis(findings, panel, bins, wording.comparison(findings, rows[0]))
    return figure, notes


def _contrasts(findings: Findings, rows: list[Row]) -> list[list[Row]]:
    by_arm = grouped(rows, "treated")
    return [by_arm[arm,] for arm in (*findings.fit.arms, TRIAL_LABELS[0]) if (arm,) in by_arm]


def _binned(findings: Findings) -> tuple[ScoreBins, list[list[Row]], list[str]]:
    contrasts = _contrasts(findings, finest_overlap(findings))
    shown = contrasts[:MOST_CONTRASTS]
    bins = choose_bins([row for rows in shown for row in rows])
    beyond = max(sum(row["n_treated"] + row["n_control"] for row in rows if not bins.holds(row)) for rows in shown)
    counts = np.array([bins.sums(rows, f"n_{arm}") for rows in shown for arm in ARMS])
    notes = [
        f"Of a bin with fewer than {MIN_VALUES} rows, only the count is drawn."
        * (not is_enough(counts[counts > 0]).all()),
        wording.left_out(len(shown), len(contrasts), "comparisons"),
        f"Rows with scores beyond the axis: {'up to ' if len(shown) > 1 else ''}{beyond:,}." if beyond else "",
        "Rows that were trimmed have no score, and are not drawn." if findings.fit.request["trim"] else "",
    ]
    return bins, shown, notes


def _score_axis(findings: Findings, axes: Axes, bins: ScoreBins, title: str) -> None:
    in_trial = findings.fit.request.get("in_trial")
    score = "Chance of being outside the trial" if in_trial else "Propensity score (chance of treatment)"
    axes.set(xlim=tuple(bins.edges[[0, -1]]), xlabel=score)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.set_title(wording.label(title, 48) if title else "")

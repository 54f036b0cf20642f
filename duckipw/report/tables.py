"""The macros' rows as tables of text, cut to a length that can be read."""

from collections.abc import Callable
from dataclasses import dataclass

from duckipw.disclosure import MIN_VALUES
from duckipw.report import wording
from duckipw.report.findings import Findings, Row, grouped
from duckipw.report.wording import count, fixed, label, margin, number, percent

MOST_ROWS = 40
MOST_CHECKED_COMPARISONS = 4
CHECKS = {
    "auc": "AUC of the scores",
    "min_score": "Lowest score, rounded down",
    "max_score": "Highest score, rounded up",
    "n_treated": "Treated rows",
    "n_control": "Control rows",
    "ess_treated": "Effective treated rows",
    "ess_control": "Effective control rows",
    "max_weight_share_treated": "Largest share of weight on one treated row",
    "max_weight_share_control": "Largest share of weight on one control row",
    "n_without_overlap": "Rows with no counterpart",
    "share_without_overlap": "Share of the population with no counterpart",
    "max_abs_smd": "Largest standardised gap in means",
    "max_abs_smd_of_square": "Largest standardised gap in spread",
    "n_no_treatment": "Left out: no treatment value",
    "n_no_outcome": "Without an outcome or a sampling weight",
    "n_clusters": "Clusters",
    "n_covariates": "Covariates",
    "share_in_failed_groups": "Share of the population in groups that could not be fitted",
    "has_far_values": "A placeholder or stray value misleads the model",
    "has_numeric_code": "A code is fitted as a number",
    "has_later_covariate": "A covariate was recorded after the treatment",
    "has_repeated_rows": "Rows are repeated",
    "n_trimmed_treated": "Left out: treated rows trimmed",
    "n_trimmed_control": "Left out: control rows trimmed",
    "n_clipped_treated": "Kept: treated scores clipped",
    "n_clipped_control": "Kept: control scores clipped",
    "n_capped_treated": "Kept: treated weights capped",
    "n_capped_control": "Kept: control weights capped",
}


@dataclass(frozen=True)
class Column:
    heading: str
    text: Callable[[Row], str]
    kind: str = "number"  # or 'text' or 'status'


def table(rows: list[Row], columns: list[Column], note: str = "") -> Row:
    """A column with nothing in it is dropped."""
    texts = [[column.text(row) for row in rows] for column in columns]
    kept = [k for k, cells in enumerate(texts) if set(cells) - {"", wording.NOTHING}]
    return {
        "columns": [{"heading": columns[k].heading, "kind": columns[k].kind} for k in kept],
        "rows": [[texts[k][i] for k in kept] for i in range(len(rows))],
        "note": note,
    }


STATUS = Column("Status", lambda row: row["status"], "status")
SMD = Column(
    "Worst SMD", lambda row: fixed(None if row["status"] in ("too_few_rows", "failed") else row["max_abs_smd"])
)


def comparison_column(findings: Findings, rows: list[Row], always: bool = False) -> list[Column]:
    needed = always or len(grouped(rows, "outcome", "treated")) > 1
    return [Column("Comparison", lambda row: wording.comparison(findings, row), "text")] * needed


def cell_column(findings: Findings) -> list[Column]:
    def name(row: Row) -> str:
        return wording.cell(row) if "cell" in row else "Overall"

    return [Column(findings.cell_title, name, "text")] * bool(findings.cell_names)


def estimate_columns(findings: Findings, scale: str = "") -> list[Column]:
    name = "Weighted " + (scale or findings.scale).replace("_", " ")
    return [
        Column("Naive difference", _beside_estimate(findings, "naive_difference")),
        Column(name, lambda row: wording.effect(findings, row, scale=scale)),
        Column(wording.interval_name(findings), lambda row: wording.effect_span(findings, row, scale)),
    ]


def _beside_estimate(findings: Findings, name: str) -> Callable[[Row], str]:
    def text(row: Row) -> str:
        unit = findings.unit(row["outcome"]) if name.startswith("mean_") else wording.difference_unit(findings, row)
        return wording.amount(row[name], unit, margin(row) if findings.scale == "difference" else None)

    return text


def effects(findings: Findings, rows: list[Row], most: int = MOST_ROWS) -> Row:
    columns = [
        *comparison_column(findings, rows, always=True),
        STATUS,
        *estimate_columns(findings),
        Column("Treated, weighted", _beside_estimate(findings, "mean_treated")),
        Column("Control, weighted", _beside_estimate(findings, "mean_control")),
        Column("p", lambda row: wording.p_value(row["p_value"])),
        Column("Holm's p", lambda row: wording.p_value(row["p_adjusted"]) if len(rows) > 1 else ""),
    ]
    return table(rows[:most], columns, wording.left_out(most, len(rows), "results"))


def cells(findings: Findings, rows: list[Row], most: int = MOST_ROWS) -> Row:
    """Chosen by size and status, never by the estimate: the highest of many owes much to chance."""
    shown = rows
    if len(rows) > most:
        by_size = sorted(range(len(rows)), key=lambda k: -rows[k]["n_treated"] - rows[k]["n_control"])
        troubled = [k for k in by_size if rows[k]["status"] != "ok"]
        # One of each status first, so that a common failure does not hide a rare one.
        samples = list({rows[k]["status"]: k for k in reversed(troubled)}.values())
        chosen = list(dict.fromkeys(samples + troubled))[: most // 2]
        shown = [rows[k] for k in sorted(list(dict.fromkeys(chosen + by_size))[:most])]
    columns = [
        *cell_column(findings),
        *comparison_column(findings, rows),
        STATUS,
        *(estimate_columns(findings) if findings.has_outcome else []),
        Column("Holm's p", lambda row: wording.p_value(row.get("p_adjusted"))),
        Column("Treated", lambda row: count(row["n_treated"])),
        Column("Control", lambda row: count(row["n_control"])),
        SMD,
    ]
    note = wording.left_out(len(shown), len(rows), "results: the largest, and the largest that fail a check")
    names = columns[: 1 + len(comparison_column(findings, rows))]
    return table(shown, columns, note) | {"troubles": troubles(shown, names)}


def troubles(rows: list[Row], names: list[Column]) -> Row:
    failing = [row for row in rows if row["status"] != "ok" and row.get("message")]
    return table(failing, [*names, Column("Cause and remedy", lambda row: row["message"], "text")])


def verdicts(diagnostics: list[Row]) -> list[Row]:
    """ipw_diagnostics turned to one row for each cell and comparison, with its worst status."""
    checks: dict[str, list[Row]] = {}
    for row in diagnostics:
        checks.setdefault(repr((row.get("cell"), row["treated"], row.get("outcome"))), []).append(row)
    return [max(rows, key=wording.severity) | {row["metric"]: row["value"] for row in rows} for rows in checks.values()]


def _counted(metric: str) -> Column:
    return Column(CHECKS[metric], lambda row: count(row[metric]))


def rows_used(findings: Findings, rows: list[Row], diagnostics: list[Row]) -> Row:
    """`rows` are effects where there are any; the reasons for leaving rows out come from the diagnostics."""
    listed = []
    for reason in verdicts([row for row in diagnostics if row["treated"] in findings.fit.arms]):
        same = [r for r in rows if r["treated"] == reason["treated"] and reason.get("outcome") in (None, r["outcome"])]
        listed.append(reason | {"n_excluded": same[0]["n_excluded"] if same else None})

    def reason_column(heading: str, *metrics: str) -> Column:
        return Column(heading, lambda row: count(sum(row.get(metric) or 0 for metric in metrics) or None))

    columns = [
        *comparison_column(findings, listed),
        *map(_counted, ("n_treated", "n_control", "ess_treated", "ess_control")),
        Column("Rows left out", lambda row: count(row["n_excluded"])),
        reason_column("No treatment value", "n_no_treatment"),
        reason_column("No outcome or weight", "n_no_outcome"),
        reason_column("Trimmed", "n_trimmed_treated", "n_trimmed_control"),
    ]
    unfitted = findings.fit.request["by"] and any(row["n_excluded"] for row in listed)
    notes = [
        "Rows left out include those of any group that could not be fitted." if unfitted else "",
        "Rows without an outcome are weighted for." if findings.fit.request["missing_outcome"] == "weight" else "",
        wording.left_out(MOST_ROWS, len(listed), "comparisons"),
    ]
    return table(listed[:MOST_ROWS], columns, " ".join(filter(None, notes)))


def baseline(findings: Findings, rows: list[Row]) -> Row:
    chosen = {id(row) for row in least_balanced(rows, MOST_ROWS)}

    def mean(name: str) -> Callable[[Row], str]:
        return lambda row: number(row[name], row["denominator_value"] and row["denominator_value"] / 10)

    one, other = map(str.capitalize, wording.sides(findings))
    columns = [
        Column("Covariate", wording.term, "text"),
        *comparison_column(findings, rows),
        Column(f"{one} before", mean("mean_treated_before")),
        Column(f"{other} before", mean("mean_control_before")),
        Column("SMD before", lambda row: fixed(row["smd_before"])),
        Column(f"{one} after", mean("mean_treated_after")),
        Column(f"{other} after", mean("mean_control_after")),
        Column("SMD after", lambda row: fixed(row["smd_after"])),
        Column("Variance ratio after", lambda row: fixed(row["variance_ratio_after"])),
        Column("Status", lambda row: {True: "ok", False: "imbalanced", None: ""}[row["balanced"]], "status"),
    ]
    denominators = "; ".join(dict.fromkeys(row["denominator"] for row in rows))
    cut = wording.left_out(len(chosen), len(rows), "rows: the least balanced before and after weighting")
    note = (
        f"A level's mean is its share of the rows. Levels and figures of fewer than {MIN_VALUES} rows are withheld. "
        f"Denominator of the SMD: {denominators}. {cut}"
    )
    return table([row for row in rows if id(row) in chosen], columns, note)


def least_balanced(rows: list[Row], most: int) -> list[Row]:
    """Those that fail, then those with the largest gaps after weighting; half the room is for the gaps before."""
    after = sorted(rows, key=lambda row: (row["balanced"] is not False, -abs(row["smd_after"] or 0)))
    first = max(most // 2, min(most, sum(row["balanced"] is False for row in rows)))
    return after[:first] + sorted(after[first:], key=lambda row: -abs(row["smd_before"] or 0))[: most - first]


def check_name(row: Row) -> str:
    return CHECKS.get(row["metric"]) or row["metric"]


def checks(findings: Findings, rows: list[Row]) -> Row:
    comparisons = list(grouped(rows, "outcome", "treated").values())
    if len(comparisons) > MOST_CHECKED_COMPARISONS:
        comparisons.sort(key=lambda same: -max(map(wording.severity, same)))
    shown = comparisons[:MOST_CHECKED_COMPARISONS]

    def amount(name: str) -> Callable[[Row], str]:
        def text(row: Row) -> str:
            if row["metric"].startswith(("n_", "ess_")):
                return count(row[name])
            if row["metric"] in ("min_score", "max_score") and row[name] is not None:
                return f"{row[name]:.15g}"
            return percent(row[name]) if "share" in row["metric"] else number(row[name])

        return text

    columns = [
        *comparison_column(findings, rows),
        Column("Check", check_name, "text"),
        Column("Value", amount("value")),
        Column("Threshold", amount("threshold")),
        Column(
            "Status", lambda row: "" if row["threshold"] is None and row["status"] == "ok" else row["status"], "status"
        ),
    ]
    note = wording.left_out(len(shown), len(comparisons), "comparisons, the worst first")
    return table([row for same in shown for row in same], columns, note)


def fragility(findings: Findings, rows: list[Row]) -> Row:
    columns = [
        *comparison_column(findings, rows),
        Column("Γ at which the effect could be zero", lambda row: fixed(row["gamma_to_vanish"])),
        Column("E-value", lambda row: fixed(row["e_value"])),
        Column("E-value of the interval", lambda row: fixed(row["e_value_ci"])),
        STATUS,
    ]
    return table(rows[:MOST_ROWS], columns, wording.left_out(MOST_ROWS, len(rows), "results"))


def model(rows: list[Row]) -> Row:
    several = len(grouped(rows, "model", "arm")) > 1
    shown = rows if len(rows) <= MOST_ROWS else sorted(rows, key=lambda row: not row["note"])[:MOST_ROWS]
    columns = [
        Column(
            "Model", lambda row: label(", ".join(filter(None, [row["model"], row["arm"]]))) if several else "", "text"
        ),
        Column("Term", lambda row: label(row["term"]), "text"),
        Column("Coefficient", lambda row: number(row["coefficient"], row["std_error"])),
        Column("Standard error", lambda row: number(row["std_error"], row["std_error"])),
        Column("Note", lambda row: row["note"] or "", "text"),
    ]
    return table(shown, columns, wording.left_out(len(shown), len(rows), "terms, those with a note first"))

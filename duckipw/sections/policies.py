"""Targeting rules and the gain curve, where the user names a rule or a ranking."""

from collections import defaultdict

from duckipw.sections.section import SIZES, Curve, Row, Section, is_few, smaller_arm, values_before

GAIN = {"estimate": "Gain for each row", "ci_low": "Interval", "ci_high": "", "std_error": ""}
FIGURES = {"share_treated": "Share treated", **GAIN, **SIZES}
BENCHMARKS = {"everybody": "treating everybody", "today": "today's policy"}


def _by_benchmark(rows: list[Row]) -> list[Row]:
    """Each comparison has its own status, so it gets its own row."""
    unfolded = []
    for row in rows:
        unfolded.append(row | {"against": "treating nobody"})
        for name, words in BENCHMARKS.items():
            own = {column: row.get(f"vs_{name}_{column}") for column in (*GAIN, "status", "message", "reasons")}
            if own["status"]:
                unfolded.append(row | own | {"against": words, "estimate": row[f"vs_{name}"]})
    return unfolded


def _without_near_twins(rows: list[Row]) -> list[Row]:
    """Two rules that differ by a row or two would tell of those rows. The rule that treats more is kept."""
    shown: dict[tuple[str, str], set[tuple[int, int]]] = defaultdict(set)
    rows = [dict(row) for row in rows]
    for row in sorted(rows, key=lambda row: -row["n_treated"] - row["n_control"]):
        cell = row["treated"], values_before(row, "rule", "bin")
        size = row["n_treated"], row["n_control"]
        gaps = (abs(own - other) for seen in shown[cell] for own, other in zip(size, seen, strict=True))
        if any(map(is_few, gaps)) and size not in shown[cell]:
            row |= dict.fromkeys(GAIN)
        else:
            shown[cell].add(size)
    return rows


def _behind(row: Row) -> float:
    return float("inf") if row["share_treated"] == 0 else smaller_arm(row)


SECTIONS = [
    Section(
        "policy",
        "Whom to treat",
        "What each rule would earn, net of cost, for each row of the population, whether the rule treats it or not. "
        "A rule that was chosen by looking at these rows' outcomes seems better here than it is.",
        lambda request, arguments: "rule_sql" in arguments,
        keys={"estimand": "VARCHAR", "rule": "VARCHAR", "against": "VARCHAR"},
        figures=FIGURES,
        behind=_behind,
        unfold=_by_benchmark,
        withhold=_without_near_twins,
    ),
    Section(
        "uplift",
        "Gain curve",
        "What treating the top of the ranking would earn over treating nobody, net of cost, for each row of the "
        "population. A useful ranking stays above the dashed line. Past the peak, rows cost more than they earn.",
        lambda request, arguments: "rank_sql" in arguments,
        keys={"estimand": "VARCHAR", "bin": "BIGINT"},
        figures=FIGURES,
        curve=Curve("share_treated", cumulative=True),
        withhold=_without_near_twins,
    ),
]

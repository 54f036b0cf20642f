"""ipw_roi, for a report or a publication that is given a cost."""

from duckipw.sections.section import Section

SECTIONS = [
    Section(
        "roi",
        "Did it pay?",
        "Profit is the margin on the total effect, less the cost. ROI is profit over cost, and ROAS is the total "
        "effect over cost.",
        applies=lambda request, arguments: "cost" in arguments or "cost_sql" in arguments,
        keys={},
        figures={"cost": "Cost", "margin": "", "n_treated": "", "n_control": ""}
        | {name + end: "" for name in ("total", "profit", "roi", "roas") for end in ("", "_ci_low", "_ci_high")},
    )
]

"""The published tables and views. Dashboards are built on them: a new format may only add columns, at the end."""

from duckipw.sections import SECTIONS

FORMAT_VERSION = 2


def _typed(kind: str, names: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), kind)


RUN = {"run_id": "BIGINT", "published_at": "TIMESTAMP"}
FIT = RUN | _typed("VARCHAR", "table_name fit")
CELL = FIT | _typed("VARCHAR", "group_label group_json estimand outcome treated control")

TABLES = {
    "runs": RUN | _typed("VARCHAR", "note duckipw_version") | {"format_version": "INTEGER"},
    "fits": FIT | _typed("VARCHAR", "treatment method estimand description arguments release"),
    "effects": CELL
    | _typed("DOUBLE", "estimate std_error ci_low ci_high p_value p_adjusted")
    | _typed("VARCHAR", "status message")
    | _typed("DOUBLE", "mean_treated mean_control naive_difference")
    | _typed("DOUBLE", "lift lift_ci_low lift_ci_high total total_ci_low total_ci_high")
    | _typed("BIGINT", "n_treated n_control n_excluded")
    | _typed("DOUBLE", "ess_treated ess_control max_abs_smd confidence_level")
    | _typed("VARCHAR", "se_method scale per")
    | {"reasons": "VARCHAR", "bias": "DOUBLE"},  # the codes are joined by commas: few BI tools read a list
    "balance": CELL
    | _typed("VARCHAR", "covariate level")
    | _typed("DOUBLE", "smd_before smd_after")
    | _typed("DOUBLE", "mean_treated_before mean_control_before mean_treated_after mean_control_after")
    | _typed("DOUBLE", "variance_ratio_before variance_ratio_after")
    | {"denominator": "VARCHAR", "balanced": "BOOLEAN"},
    "diagnostics": CELL | {"metric": "VARCHAR", "value": "DOUBLE", "threshold": "DOUBLE", "status": "VARCHAR"},
}
TABLES |= {
    name: CELL
    | {**section.keys}
    | dict.fromkeys(section.figures, "DOUBLE")
    | _typed("VARCHAR", "status message reasons")
    for name, section in SECTIONS.items()
}

# How many runs ago each fit's row was published; runs that published only other fits do not count.
AGES = """SELECT run_id, table_name, fit,
    row_number() OVER (PARTITION BY table_name, fit ORDER BY run_id DESC) - 1 AS age FROM fits"""


def of_age(test: str) -> str:
    return f"(run_id, table_name, fit) IN (SELECT run_id, table_name, fit FROM ({AGES}) AS ages WHERE age {test})"


# Sums made in parallel differ in their last digits from run to run.
SAME = "1e-9"

COMPARED = ["run_id", "estimate", "status", "n_treated", "n_control", "n_excluded", "mean_treated", "mean_control"]
COMPARED += ["ess", "max_abs_smd", "description", "arguments"]

# The views are in SQL that DuckDB and PostgreSQL share.
CHANGES = f"""
WITH described AS (
    SELECT effects.*, ess_treated + ess_control AS ess, description, arguments
    FROM effects JOIN fits USING (run_id, table_name, fit)
),
paired AS (
    SELECT *, {", ".join(f"lag({name}) OVER earlier AS earlier_{name}" for name in COMPARED)}
    FROM described
    WINDOW earlier AS (
        PARTITION BY table_name, fit, group_json, estimand, outcome, treated, control, scale, per ORDER BY run_id ASC
    )
)
SELECT {", ".join(CELL)}, scale, per,
    earlier_run_id AS previous_run_id,
    estimate,
    earlier_estimate AS previous_estimate,
    estimate - earlier_estimate AS change,
    CASE
        WHEN earlier_run_id IS NULL THEN 'first run'
        WHEN description <> earlier_description THEN 'the fit was described differently'
        WHEN arguments <> earlier_arguments THEN 'published with other arguments'
        WHEN n_treated <> earlier_n_treated OR n_control <> earlier_n_control OR n_excluded <> earlier_n_excluded
            THEN 'rows came, went or changed arm'
        WHEN abs(ess - earlier_ess) > {SAME} * earlier_ess
            OR abs(max_abs_smd - earlier_max_abs_smd) > {SAME} THEN 'the covariates or weights changed'
        WHEN (estimate IS NULL) <> (earlier_estimate IS NULL)
            OR abs(mean_treated - earlier_mean_treated) + abs(mean_control - earlier_mean_control)
                > {SAME} * (abs(mean_treated) + abs(mean_control)) THEN 'the outcome changed'
        ELSE 'unchanged'
    END AS reason,
    status,
    earlier_status AS previous_status,
    std_error,
    mean_treated - earlier_mean_treated AS mean_treated_change,
    mean_control - earlier_mean_control AS mean_control_change,
    n_treated - earlier_n_treated AS n_treated_change,
    n_control - earlier_n_control AS n_control_change,
    max_abs_smd - earlier_max_abs_smd AS max_abs_smd_change
FROM paired"""

VIEWS = {"changes": CHANGES} | {
    f"latest_{name}": f"SELECT * FROM {name} WHERE {of_age('= 0')}"
    for name in ("effects", "balance", "diagnostics", "changes", *SECTIONS)
}

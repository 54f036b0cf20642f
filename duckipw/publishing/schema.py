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

# Sums made in parallel differ in their last digits from run to run.
SAME = "1e-9"

CHANGES = f"""
WITH described AS (
    SELECT effects.*, description, arguments FROM effects JOIN fits USING (run_id, table_name, fit)
),
paired AS (
    SELECT *, lag({{
        'run_id': run_id, 'estimate': estimate, 'std_error': std_error, 'status': status,
        'n_treated': n_treated, 'n_control': n_control, 'n_excluded': n_excluded,
        'mean_treated': mean_treated, 'mean_control': mean_control, 'ess': ess_treated + ess_control,
        'max_abs_smd': max_abs_smd, 'description': description, 'arguments': arguments
    }}) OVER (
        PARTITION BY table_name, fit, group_json, estimand, outcome, treated, control, scale, per ORDER BY run_id
    ) AS earlier
    FROM described
)
SELECT {", ".join(CELL)}, scale, per,
    earlier.run_id AS previous_run_id,
    estimate,
    earlier.estimate AS previous_estimate,
    estimate - earlier.estimate AS change,
    CASE
        WHEN earlier.run_id IS NULL THEN 'first run'
        WHEN description <> earlier.description THEN 'the fit was described differently'
        WHEN arguments <> earlier.arguments THEN 'published with other arguments'
        WHEN n_treated <> earlier.n_treated OR n_control <> earlier.n_control OR n_excluded <> earlier.n_excluded
            THEN 'rows came, went or changed arm'
        WHEN abs(ess_treated + ess_control - earlier.ess) > {SAME} * earlier.ess
            OR abs(max_abs_smd - earlier.max_abs_smd) > {SAME} THEN 'the covariates or weights changed'
        WHEN (estimate IS NULL) <> (earlier.estimate IS NULL)
            OR abs(mean_treated - earlier.mean_treated) + abs(mean_control - earlier.mean_control)
                > {SAME} * (abs(mean_treated) + abs(mean_control)) THEN 'the outcome changed'
        ELSE 'unchanged'
    END AS reason,
    status,
    earlier.status AS previous_status,
    std_error,
    mean_treated - earlier.mean_treated AS mean_treated_change,
    mean_control - earlier.mean_control AS mean_control_change,
    n_treated - earlier.n_treated AS n_treated_change,
    n_control - earlier.n_control AS n_control_change,
    max_abs_smd - earlier.max_abs_smd AS max_abs_smd_change
FROM paired"""

VIEWS = {"changes": CHANGES} | {
    f"latest_{name}": f"SELECT * FROM {name} SEMI JOIN (FROM ({AGES}) WHERE age = 0) USING (run_id, table_name, fit)"
    for name in ("effects", "balance", "diagnostics", "changes", *SECTIONS)
}

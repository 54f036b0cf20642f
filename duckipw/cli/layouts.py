"""Which columns of each result a person sees."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from duckipw.sections import SECTIONS
from duckipw.spec.calls import ARGUMENTS, COLUMNS


@dataclass(frozen=True)
class Layout:
    first: str | None = None  # the result's own first column; those before it name the group and segment
    columns: tuple[str, ...] = ()  # in the order shown
    optional: tuple[str, ...] = ()  # left out, from the last, until the table fits
    most_rows: int = 1_000
    has_source_rows: bool = False  # the user's columns, then ours, which start with ipw_
    unfold: Callable[[list[dict[str, Any]]], list[dict[str, Any]]] = list  # where a row holds several results


def layout(first: str, columns: str, optional: str = "") -> Layout:
    return Layout(first, tuple(columns.split()), tuple(optional.split()))


# Said once above the table when every row agrees.
SHARED = (
    "estimand",
    "outcome",
    "treated",
    "control",
    "se_method",
    "denominator",
    "model",
    "arm",
    "n_treated",
    "n_control",
    "ipw_estimand",
    "ipw_outcome",
    "ipw_treated",
)
# Of those, the ones that tell rows apart when they differ, and so can never be left out.
LABELS = (
    "estimand",
    "outcome",
    "treated",
    "control",
    "model",
    "arm",
    "event_time",
    "cohort",
    "time",
    "rule",
    "against",
    "bin",
)

ALL_COLUMNS = Layout()
LAYOUTS = {
    "effect": layout(
        "estimand",
        "estimand outcome treated control estimate std_error ci_low ci_high p_value lift total naive_difference "
        "n_treated n_control se_method status",
        "naive_difference std_error p_value lift total n_treated n_control se_method",
    ),
    "placebo": layout(
        "estimand",
        "estimand outcome treated control estimate ci_low ci_high p_adjusted naive_difference status passed",
        "p_adjusted naive_difference",
    ),
    "roi": layout(
        "estimand",
        "estimand outcome treated control cost total profit profit_ci_low profit_ci_high roi roas status",
        "roas total",
    ),
    "event_study": layout(
        "estimand",
        "estimand outcome event_time cohort time estimate std_error ci_low ci_high band_low band_high p_value lift "
        "n_treated se_method status",
        "band_low band_high std_error p_value lift n_treated se_method",
    ),
    "policy": replace(
        layout(
            "estimand", "estimand outcome treated control rule against share_treated estimate ci_low ci_high status"
        ),
        unfold=SECTIONS["policy"].unfold,
    ),
    "means": layout(
        "estimand", "estimand outcome population arm mean std_error ci_low ci_high n ess se_method status",
        "n std_error ess se_method",
    ),
    "balance": layout(
        "covariate",
        "estimand outcome treated control covariate level smd_before smd_after ks_before ks_after mean_treated_after "
        "mean_control_after variance_ratio_after denominator correlation_before correlation_after balanced",
        "variance_ratio_after mean_treated_after mean_control_after denominator",
    ),
    "diagnostics": layout("metric", "estimand outcome treated control metric value threshold status"),
    "dose_response": layout(
        "estimand",
        "estimand outcome dose mean ci_low ci_high slope slope_ci_low slope_ci_high n_near se_method status",
        "slope_ci_low slope_ci_high n_near se_method",
    ),
    "groups": layout(
        "estimand", "estimand treated control n_treated n_control ess_treated ess_control max_abs_smd status",
        "ess_control ess_treated",
    ),
    "periods": layout("time", "time n_units share_treated n_left max_abs_smd_before max_abs_smd status"),
    "model": layout("term", "model arm term coefficient std_error note"),
    "weights": Layout(most_rows=20, has_source_rows=True),
    "influence": Layout(has_source_rows=True),
    "heterogeneity": layout(
        "estimand",
        "estimand outcome treated control statistic p_value n_segments n_segments_left_out n_segments_not_ok",
    ),
    "sensitivity": layout(
        "estimand",
        "estimand outcome treated control estimate gamma bound_low bound_high e_value e_value_ci "
        "gamma_to_vanish status",
        "estimate e_value_ci",
    ),
    "bootstrap": layout("replicate", "estimand outcome treated control replicate estimate"),
    "fits": layout(
        "schema_name",
        "schema_name table_name fit method treatment outcomes n_rows n_groups fitted_at",
        "n_rows fitted_at outcomes n_groups",
    ),
    "selection": layout("candidate", "candidate outcome_r2 treatment_r2 decision reason"),
    "demo": layout("estimand", "estimand outcome naive_difference estimate ci_low ci_high truth status"),
}  # fmt: skip


def layout_of(kind: str) -> Layout:
    """Without an entry above, the declared columns. Those after the status give way first, then the finer figures."""
    if kind in LAYOUTS or kind not in COLUMNS:
        return LAYOUTS.get(kind, ALL_COLUMNS)
    columns = tuple(name for name in COLUMNS[kind] if name != "reasons")  # the message says the same
    later = columns[columns.index("status") + 1 :] if "status" in columns else ()
    optional = ["std_error", "p_value", *(name for name in later if name not in LABELS)]
    return Layout(columns[0], columns, tuple(optional))


def remarks(columns: Sequence[str], arguments: Mapping[str, Any]) -> list[str]:
    """What changes the numbers' meaning, and has no column."""
    found = [f"{name}: {arguments[name]}" for name in ("scale", "per", "cap_outcome", "estimator") if name in arguments]
    if "ci_low" in columns:
        found.append(f"{100 * arguments.get('level', ARGUMENTS['level'].default):g}% intervals")
    return found

"""The queries of a sequence of treatments: sql/sequence/, around the shared stages."""

from functools import cached_property
from statistics import NormalDist
from typing import Any

from duckipw import limits
from duckipw.compile import amendments, arguments
from duckipw.compile.arguments import ACROSS, DROPS, SEGMENTED
from duckipw.compile.audits import Audits
from duckipw.compile.facts import bucketed, has_long_terms
from duckipw.compile.parts import ASKED, Choice, File, Part, Plan, Written, file, model_plan, weights_plan
from duckipw.compile.stages import BOOTSTRAP, CLUSTERED, HAS_OTHERS, RESAMPLES, ZEROES, Stages, by_scale
from duckipw.compile.templates import Step
from duckipw.engines.base import OWN_ROWS
from duckipw.formula import text
from duckipw.frame.sequence import PERIOD
from duckipw.spec.calls import ARGUMENTS, COLUMNS
from duckipw.spec.model import Model, unit_term_sql
from duckipw.spec.nuisance import Nuisance, Numerator
from duckipw.status import STATUSES

ONLY_THE_ATE = "A sequence compares what would have happened to all units, which is the ATE. Leave out estimand."
HISTORIES = "TRY_CAST(CASE regimes WHEN '' THEN '[]' ELSE regimes END AS VARCHAR[])"
# Within one history the numerator is a constant. Across groups it is not a function of the history alone.
STABILISED = f"stabilize = 'true' AND model <> 'saturated' AND NOT {ACROSS}"
CHOSEN = Written(
    "chosen",
    "format('SELECT ''{}'' AS model, CAST({} AS VARCHAR[]) AS asked_histories, {} AS stabilised, {} AS zeroes, "
    f"{{}} AS drops', model, {arguments.quoted_text(f'{HISTORIES}::VARCHAR')}, {STABILISED}, {ZEROES}, {DROPS})",
)


def facts(model: Model, usual: dict[str, Any]) -> dict[str, Any]:
    details = model.details
    return usual | {
        **details["guarded"],
        "n_rows": model.table_rows,
        "own_rows": usual["stored"](OWN_ROWS),
        "period": PERIOD,
        "adjusts_nothing": details["adjusts_nothing"],
        "misfit_bar": _bonferroni(details["horizon"] + 5),
        "censored": False,  # the dropout model covers that
        "horizon": details["horizon"],
        "skipped": details["skipped"],
        "unit_key": details["unit"],
        "time": details["time"],
        "leaves": len(model.nuisances) > 2,
        "equations": [_equation(model, block, nuisance) for block, nuisance in enumerate(model.nuisances)],
        "shorter_horizons": list(range(1, min(details["horizon"] - 1, limits.MAX_ADVISED_HORIZON) + 1)),
        "statuses": list(STATUSES),
    }


def _equation(model: Model, block: int, nuisance: Nuisance) -> dict[str, Any]:
    """A model's estimating equation. Summed over a unit's periods, times `sign`, it is the gradient of ln w."""
    design = model.design
    kept = (j for j, term in enumerate(design.terms) if nuisance.uses_arms or term.kind != "arm")
    used = [j for j in kept if j not in nuisance.left_out]
    return {
        "block": block,
        "sign": 1 if isinstance(nuisance, Numerator) else -1,
        "residual": text(nuisance.blocks()[0].residual),
        "used": used,
        "terms": [unit_term_sql(design, j) if j else "1" for j in used],
    }


def _bonferroni(tests: int) -> str:
    """The normal deviate that any of so many tests passes by chance as rarely as one test of a model fails."""
    return f"{-NormalDist().inv_cdf(limits.MISFIT_P_VALUE / 2 / tests):.3f}"


def _products(model: Model) -> list[File]:
    """From the fitted rows to their weights."""
    (population,) = model.populations(["ATE"])
    return [
        file("sequence/fitted_rows"),
        file("rows/units", missing=None, asked="fitted_rows"),
        file("sequence/weights", population=population["id"]),
    ]


class SequenceAudits(Audits):
    def fingerprints(self) -> list[Step]:
        """Of the user's table."""
        return Audits(self.model, {**self.facts, "table": self.model.details["table"]}).fingerprints()

    def queries(self) -> dict[str, list[Step]]:
        model, long = self.model, has_long_terms(self.model)
        # There is a comparison for each period and term, and late ones are noisy. Too much noise has its own reason.
        noise = _bonferroni(model.details["horizon"] * len(model.design.terms))
        bars = {"NOISE_MULTIPLE": noise, "SMD_CEILING": "1e9", "SQUARE_SMD_CEILING": "1e9"}
        steps = [
            Step("guard", "SELECT true AS _ipw_is_fresh"),
            Step("arguments", "SELECT false AS segmented, false AS pooled, true AS partial"),
            *(step for part in _products(model) for step in self._file(part.path, **part.facts)),
            *self._file("sequence/paths"),
            *self._file("rows/contrast_names", populations=self.main),
            *self._file("diagnostics/arm_sums", name="arm_sums", plain="base_weight * "),
            *self._file("diagnostics/terms", pooled=False),
            *self._file("diagnostics/long_sums", name="long_sums") * long,
            *self._file("diagnostics/comparisons", long=long, **bars),
            *self._file("diagnostics/figures"),
            *self._file("sequence/verdicts"),
        ]
        names = ["paths", "arm_sums", *["cluster_counts"] * bool(model.roles.cluster), *["long_sums"] * long]
        names += ["comparisons", "period_figures", "verdicts"]
        saving = {name: self._saving(name, steps, names[:k]) for k, name in enumerate(names)}
        return {"fingerprints": self.fingerprints(), **saving}


class SequenceStages(Stages):
    """The weights come from side tables, and only the outcomes and segments from the user's."""

    @cached_property
    def rows(self) -> list[Part]:
        named = [arguments.values(self.model), arguments.outcome_names(self.model)]
        return [*named, file("rows/source", numbered=False), ASKED, *amendments.of_asked(self.model), self._guard()]

    @cached_property
    def estimator(self) -> Part:
        segmented, whole = ([file("sequence/finishers", segmented=split)] for split in (True, False))
        structural = [name for name in ARGUMENTS["model"].choices if name != "saturated"]
        models = {f"model = '{name}'": [file("sequence/structural", model=name)] for name in structural}
        return Choice({}, [CHOSEN, Choice({SEGMENTED: segmented}, whole), Choice(models, [file("sequence/saturated")])])

    @cached_property
    def inference(self) -> Part:
        model = self.model
        equations = [_equation(model, block, nuisance) for block, nuisance in enumerate(model.nuisances)]
        fitted = {"se = 'fixed'": [], STABILISED: equations}
        denominators = [equation for equation in equations if equation["sign"] < 0]
        by_models = {test: [file("sequence/influence", fitted=listed)] for test, listed in fitted.items()}
        drawn = "cluster" if model.roles.cluster else "hash(hash(unit_key))"
        drawn = bucketed(drawn, model.clusters or model.arms.rows / model.details["horizon"])
        bootstrap = [file("sequence/unit_influence", unit=drawn), *BOOTSTRAP]
        sandwich = [file("sequence/unit_influence", unit="cluster" if model.roles.cluster else None), CLUSTERED]
        influence = Choice(by_models, [file("sequence/influence", fitted=denominators)])
        return Choice({}, [influence, Choice({RESAMPLES: bootstrap}, sandwich)])

    @cached_property
    def audit(self) -> Part:
        return Choice({"kind = 'balance'": [self._stored("comparisons")]}, [self._stored("period_figures")])


def plans(model: Model) -> dict[str, Plan]:
    stages, horizon = SequenceStages(model), model.details["horizon"]
    only_ate = ("estimand NOT IN ('ate', 'main')", ONLY_THE_ATE)
    as_fitted = (
        f"{SEGMENTED} OR {ACROSS} OR {HAS_OTHERS} OR ks = 'true'"
        + f" OR {DROPS}" * (model.request.missing_outcome != "drop"),
        "A sequence's balance is that of its fit, in each group and period. Leave out segment, across_groups, "
        "covariates, ks and missing_outcome.",
    )
    spelt = f"list_transform({HISTORIES}, lambda h: (h SIMILAR TO '[01]{{{horizon}}}') IS TRUE)"
    histories = (
        f"regimes <> '' AND (list_bool_and({spelt}) AND len({HISTORIES}) <= {limits.MAX_REGIMES}) IS NOT TRUE",
        f"regimes must be up to {limits.MAX_REGIMES} histories, each a text of {horizon} zeros and ones that starts "
        f"with the first period, such as '{'1'.zfill(horizon)}'.",
    )

    def by_period(kind: str, last: str, order: str, *parts: Part) -> Plan:
        listed, columns = [*stages.rows, stages.audit, *parts], tuple(dict.fromkeys(["time", *COLUMNS[kind]]))
        return Plan(listed, last, order, False, refusals=[only_ate, as_fitted], columns=columns)

    bar = _bonferroni(len(model.design.terms))
    tested, untested = ([file("sequence/dropped", drops=drops, bar=bar)] for drops in (True, False))
    dropped = Choice({DROPS: tested}, untested)
    regimes = [*stages.rows, stages.estimator, dropped, stages.inference, stages.critical, by_scale("sequence/regimes")]
    balance = [file("results/balance", ks=False), file("sequence/balance")]
    weights = [*stages.rows, *_products(model), file("sequence/row_weights")]
    return {
        "regimes": Plan(regimes, "regime_effects", "outcome_id, contrast", refusals=[only_ate, histories]),
        "periods": by_period("periods", "period_figures", "segment"),
        "balance": by_period("balance", "period_balance", "segment, position, term", *balance),
        "diagnostics": by_period("diagnostics", "checks", "segment, place", file("sequence/checks")),
        "weights": weights_plan(weights, [only_ate]),
        "model": model_plan(stages.rows),
    }

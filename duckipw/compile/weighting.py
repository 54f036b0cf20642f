"""Weights and their derivatives, as SQL over the columns of sql/steps/units.sql.

This is where a method, an estimand, clipping, capping, censoring and outcome models meet, so that the
templates need to know none of them.
"""

from collections.abc import Callable
from dataclasses import dataclass

from duckipw.compile.marks import slot, when
from duckipw.formula import Sql, Value, call, choose, indicator, text, total
from duckipw.methods import OUTCOME_MODELS
from duckipw.spec.estimands import ESTIMANDS, Estimand
from duckipw.spec.model import CENSORING, PROPENSITY, Model

# Every row is matched against these, and numbers are quicker to compare than names.
ESTIMAND_IDS = {name: k for k, name in enumerate(ESTIMANDS)}
ODDS = -1  # stands for the ATT, ATE and ATU at once, in sql/steps/arm_sums.sql


@dataclass(frozen=True)
class Pair:
    """How one arm's mean depends on one block of coefficients."""

    index: int
    arm: int
    model: str  # its id in the stored inverse Hessians
    block: int
    slope: str  # summed against the terms, it gives the mean's gradient in the block
    residual: str  # times the terms, it gives the row's estimating equation
    flag: str  # the calls in which the slope is not zero


class Weighting:
    def __init__(self, model: Model) -> None:
        self.model, self.method, self.arms = model, model.method, range(model.method.arms)
        binary = model.method.arms == 2
        self.arm = [indicator(f"arm = {a}") for a in self.arms]
        self.focal: list[Value] = [0, 1] if binary else [indicator(f"focal = {a}") for a in self.arms]
        self.fitted = [Sql(f"p_{a}") for a in self.arms]
        self.eta = [Sql("link")]
        self.p: list[Value] = list(self.fitted)
        self.unclipped: list[Value] = [1] * len(self.p)
        if model.request.clip:
            low, high = model.request.clip
            bounds = [(1 - high, 1 - low) if binary and a == 0 else (low, high) for a in self.arms]
            self.p = [call("least", call("greatest", p, b[0]), b[1]) for p, b in zip(self.fitted, bounds, strict=True)]
            self.unclipped = [indicator(f"{p} = {clipped}") for p, clipped in zip(self.fitted, self.p, strict=True)]

    def by_estimand(self, formula: Callable[[Estimand], Value], odds: Value = 0) -> Value:
        """The formula for whichever estimands the call asks for."""
        branches = {name: formula(ESTIMANDS[name]) for name in self.model.estimands}
        if len(set(branches.values())) == 1 and not odds:
            return next(iter(branches.values()))
        cases = "".join(
            when(
                f"asks_{name.lower()} or is_store_caps" if self.model.request.cap else f"asks_{name.lower()}",
                f" WHEN {ESTIMAND_IDS[name]} THEN {text(value)}",
            )
            for name, value in branches.items()
        )
        shared = when("shares_odds", f" WHEN {ODDS} THEN {text(odds)}") if self.model.shares_odds else ""
        return Sql(f"CASE {slot('estimand_id')}{cases}{shared} END")

    def _ratio(self, estimand: Estimand, arm: int) -> Value:
        return estimand.tilt(self.p, self.focal) / self.p[arm]

    def _may_cap(self, estimand: Estimand, arm: int) -> Value:
        """0 for the arm that is the target population itself, and weighs 1."""
        if estimand is ESTIMANDS["ATT"]:
            return 1 - self.focal[arm]
        return int(estimand is not ESTIMANDS["ATU"] or arm != 0)

    def _over_cap(self, estimand: Estimand, arm: int) -> Value:
        if not self.model.request.cap:
            return 0
        return self._may_cap(estimand, arm) * indicator(f"{text(self._ratio(estimand, arm))} > cap")

    def own(self, formula: Callable[[Estimand, int], Value]) -> Value:
        """The formula for the arm that the row is in."""
        return self.by_estimand(lambda estimand: total(self.arm[a] * formula(estimand, a) for a in self.arms))

    def weight(self, arm: int) -> Value:
        """The row's weight in this arm's mean; 0 for the other arms' rows."""

        def capped(estimand: Estimand) -> Value:
            ratio, over = self._ratio(estimand, arm), self._over_cap(estimand, arm)
            return choose(f"{text(over)} > 0", Sql("cap"), ratio) if over else ratio

        odds = self.p[1 - arm] / self.p[arm] if self.model.shares_odds else 0
        followed = Sql("observed") / Sql("p_observed") if self.model.request.censored else 1
        return self.arm[arm] * Sql("share") * self.by_estimand(capped, odds) * followed

    def target(self) -> Value:
        """The row's weight in the target population."""
        return Sql("share") * self.by_estimand(
            lambda e: e.membership(self.arm, self.focal) if e.membership else e.tilt(self.p, self.focal)
        )

    def facts(self) -> dict[str, str]:
        """What the templates ask about a single row."""
        facts = {
            "target": self.target(),
            "uncapped_weight": self.own(self._ratio),
            "may_cap": self.own(self._may_cap),
            "is_capped": self.own(self._over_cap) if self.model.request.cap else 0,
            "is_clipped": 1 - call("least", *self.unclipped) if self.model.request.clip else 0,
        }
        return {name: text(value) for name, value in facts.items()}

    def pairs(self) -> list[Pair]:
        """In `contributions` (sql/parts.sql), own_a is the row's part in arm a's mean through its weight, and
        spread_a its part through the outcome model's prediction."""
        request, pairs = self.model.request, list[Pair]()

        def add(arm: int, model: object, block: int, slope: Value, residual: Value, flag: str) -> None:
            weighted = text(Sql("sample_weight") * residual)
            pairs.append(Pair(len(pairs), arm, str(model), block, text(slope), weighted, flag))

        for a in self.arms:
            slopes = [self._score_slope(a, b) for b in range(self.method.blocks)] if request.parametric else []
            moved = [name for name in self.model.estimands if any(slope(ESTIMANDS[name]) != 0 for slope in slopes)]
            for b, slope in enumerate(slopes if moved else []):
                residual = self.method.residuals(self.arm, self.fitted, self.eta)[b]
                flag = " or ".join(f"asks_{name.lower()}" for name in moved)
                add(a, PROPENSITY, b, self.by_estimand(slope), residual, flag)
            if request.censored:
                followed = Sql("p_observed")
                add(a, CENSORING, 0, Sql(f"own_{a}") * (followed - 1), Sql("observed") - followed, "fit_aware")
            if request.parametric_outcomes:
                lever = (Sql("target") / Sql("target_sum") - Sql(f"w_{a}") / Sql(f"weight_sum_{a}")) / Sql(
                    f"per_mean_{a}"
                )
                for value, index, sign, flag in (
                    ("y", "outcome_model", 1, "aipw"),
                    ("per", slot("per_model"), -Sql(f"mean_{a}"), "aipw and has_per"),
                ):
                    predicted = Sql(f"{value}_hat_{a}")
                    slope_here = sign * lever * OUTCOME_MODELS[request.outcome_model]().mean_slope(predicted)
                    residual = self.arm[a] * Sql(f"{value}_known") * (Sql(value) - predicted)
                    add(a, self.model.outcome_model_id(Sql(index), a), 0, slope_here, residual, flag)
        return pairs

    def _score_slope(self, arm: int, block: int) -> Callable[[Estimand], Value]:
        moves = [self.unclipped[k] * self.method.log_slope(k, block, self.fitted, self.eta) for k in self.arms]

        def slope(estimand: Estimand) -> Value:
            elasticities = estimand.elasticities(self.p, self.focal)
            of_weight = total((e - int(k == arm)) * moves[k] for k, e in enumerate(elasticities))
            through_weight = Sql(f"own_{arm}") * of_weight * (1 - self._over_cap(estimand, arm))
            if estimand.membership or not self.model.modelled_outcomes:
                return through_weight
            return through_weight + Sql(f"spread_{arm}") * total(e * moves[k] for k, e in enumerate(elasticities))

        return slope

"""The models that a fit needs on the way to an effect. To add one, subclass `Nuisance` and list it in the fit.

Their formulas are SQL over the columns of sql/rows/units.sql, to which each adds its own.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar

from duckipw.formula import Sql, Value, Values, call, choose, equals, indicator
from duckipw.methods import Method
from duckipw.methods.linear import Linear
from duckipw.methods.logit import Fractional

Reader = Callable[[str], str]  # the SQL for a row's prediction, by its stem


@dataclass(frozen=True)
class Block:
    """One linear predictor. Each formula is multiplied by the terms."""

    residual: Value  # gives the row's estimating equation
    log_slope: Value = 0  # gives the gradient of the logarithm of the model's factor of the weight


@dataclass(frozen=True)
class Nuisance:
    method: Method
    parametric: bool  # whether it has coefficients, which standard errors then allow for
    response: str  # what it explains, as SQL over the user's table
    within_trial: bool = field(default=False, kw_only=True)  # whether it leaves out the rows outside a trial

    name: ClassVar[str]
    uses_arms: ClassVar[bool] = False  # whether the treatment is among its terms
    is_partial: ClassVar[bool] = False  # whether it skips the rows whose response is NaN

    @property
    def left_out(self) -> tuple[int, ...]:
        """The terms that it does without."""
        return ()

    @property
    def response_name(self) -> str:
        """The response's column in the rows that are streamed to the solver."""
        return self.name

    @property
    def confined_to(self) -> int | None:
        """The arm on whose rows alone it is fitted."""
        return None

    @property
    def stems(self) -> list[str]:
        """The names of its predictions: a stored one is the column ipw_<stem>."""
        raise NotImplementedError

    @property
    def factor(self) -> Value:
        """What it multiplies the weight by."""
        return 1

    def responses(self, value: Value) -> Values:
        """The response as the method takes it, from an array or from SQL."""
        return [1 - value, value]

    def columns(self, read: Reader) -> dict[str, str]:
        return {}

    def blocks(self) -> list[Block]:
        """Those on which the weights depend."""
        return []


@dataclass(frozen=True)
class Propensity(Nuisance):
    """Its factor is h / p, which sql/weights/ spells out for each estimand."""

    clip: tuple[float, float] | None = None

    name = "propensity"

    @property
    def response_name(self) -> str:
        return "arm"

    @property
    def score_says_all(self) -> bool:
        """Whether both arms' probabilities follow from ipw_score."""
        return self.method.arms == 2 and self.method.sums_to_one and not self.clip

    @property
    def stems(self) -> list[str]:
        arms = [] if self.score_says_all else [f"arm_{a}" for a in range(self.method.arms)]
        return ["score", *arms, *["link"] * self.method.needs_eta]

    def responses(self, value: Value) -> Values:
        return [equals(value, arm) for arm in range(self.method.arms)]

    def columns(self, read: Reader) -> dict[str, str]:
        score = f"CAST({read('score')} AS DOUBLE)"
        fitted = [f"1 - {score}", score] if self.score_says_all else [read(f"arm_{a}") for a in range(self.method.arms)]
        link = {"link": read("link")} if self.method.needs_eta else {}
        return {"score": score, **dict(zip(map(str, self.fitted), fitted, strict=True)), **link}

    @property
    def fitted(self) -> Values:
        return [Sql(f"fitted_{arm}") for arm in range(self.method.arms)]

    @property
    def probabilities(self) -> Values:
        """Each arm's, as the weights use them."""
        if not self.clip:
            return self.fitted
        low, high = self.clip
        bounds = [(1 - high, 1 - low), (low, high)] if self.method.arms == 2 else [(low, high)] * self.method.arms
        return [call("least", call("greatest", p, b[0]), b[1]) for p, b in zip(self.fitted, bounds, strict=True)]

    def blocks(self) -> list[Block]:
        """Here the log slope is a list: that of each arm's probability. A clipped one does not move."""
        method, fitted, eta = self.method, self.fitted, [Sql("link")]
        moves = [1 if p == used else indicator(f"{p} = {used}") for p, used in zip(fitted, self.probabilities)]  # noqa: B905
        return [
            Block(residual, [moves[arm] * method.log_slope(arm, b, fitted, eta) for arm in range(method.arms)])
            for b, residual in enumerate(method.residuals(self.responses(Sql("arm")), fitted, eta))
        ]


@dataclass(frozen=True)
class Censoring(Nuisance):
    """The chance of having an outcome. Rows that have one stand for similar rows that do not."""

    name = "censoring"
    uses_arms = True

    @property
    def stems(self) -> list[str]:
        return ["observed"]

    @property
    def factor(self) -> Value:
        return Sql("observed") / Sql("p_observed")

    def columns(self, read: Reader) -> dict[str, str]:
        return {"observed": self.response, "p_observed": read("observed")}

    def blocks(self) -> list[Block]:
        return [Block(Sql("observed") - Sql("p_observed"), Sql("p_observed") - 1)]


@dataclass(frozen=True)
class Numerator(Nuisance):
    """In a sequence, the chance of treatment given only the time and earlier treatments. It stabilises the weights."""

    others: tuple[int, ...]  # the terms that read anything else

    name = "numerator"

    @property
    def left_out(self) -> tuple[int, ...]:
        return self.others

    @property
    def stems(self) -> list[str]:
        return ["numerator"]

    def columns(self, read: Reader) -> dict[str, str]:
        return {"numerator": read("numerator")}

    def blocks(self) -> list[Block]:
        return [Block(Sql("arm") - Sql("numerator"))]


@dataclass(frozen=True)
class Dropout(Nuisance):
    """In a sequence, the chance of staying past a period. The response is NaN in a period after which none leaves."""

    name = "dropout"
    uses_arms = True
    is_partial = True

    @property
    def stems(self) -> list[str]:
        return ["p_stays"]

    def columns(self, read: Reader) -> dict[str, str]:
        return {
            "stays": self.response,
            "p_stays": f"CASE WHEN isnan({self.response}) THEN 1 ELSE {read('p_stays')} END",
        }

    def blocks(self) -> list[Block]:
        return [Block(choose("isnan(stays)", 0, Sql("stays") - Sql("p_stays")))]


@dataclass(frozen=True)
class Trial(Nuisance):
    """The chance of being in the trial. Its rows stand for similar rows outside, by the inverse odds."""

    name = "trial"

    @property
    def stems(self) -> list[str]:
        return ["trial"]

    @property
    def factor(self) -> Value:
        return (1 - Sql("p_trial")) / Sql("p_trial")

    def columns(self, read: Reader) -> dict[str, str]:
        return {"in_trial": self.response, "p_trial": read("trial")}

    def blocks(self) -> list[Block]:
        (residual,) = self.method.residuals(self.responses(Sql("in_trial")), self.responses(Sql("p_trial")), [])
        return [Block(residual, -1)]


@dataclass(frozen=True)
class OutcomeModel(Nuisance):
    """One arm's mean of one outcome, for the doubly robust estimator. A missing response is NaN."""

    outcome: int
    arm: int

    name = "outcome"

    @property
    def response_name(self) -> str:
        return f"y_{self.outcome}"

    @property
    def confined_to(self) -> int:
        return self.arm

    @property
    def stems(self) -> list[str]:
        return [outcome_stem(self.outcome, self.arm)]

    def mean_slope(self, mean: Value) -> Value:
        assert isinstance(self.method, Linear | Fractional)
        return self.method.mean_slope(mean)


def outcome_stem(outcome: int, arm: int) -> str:
    return f"outcome_{outcome}_{arm}"

"""What the user asked to fit, checked as far as it can be without the table."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import Any

from duckipw import designs
from duckipw.errors import InputError, one_of
from duckipw.methods import BALANCING, METHODS, OUTCOME_MODELS
from duckipw.spec.calls import ARGUMENTS
from duckipw.spec.estimands import ESTIMANDS, MAIN_ESTIMANDS
from duckipw.spec.estimators import description

PARAMETRIC = (*METHODS, "normal")


@dataclass(frozen=True)
class Kept:
    """An estimator object of which only the description is stored. A refit keeps what it predicted."""

    description: str

    def __str__(self) -> str:
        return self.description


@dataclass(frozen=True)
class Request:
    treatment: str
    covariates: tuple[str, ...] = ()
    outcome: tuple[str, ...] = ()
    baseline: tuple[str, ...] = ()
    treated: Any = None
    control: Any = None
    categorical: tuple[str, ...] = ()
    key: tuple[str, ...] = ()
    cluster: tuple[str, ...] = ()
    sample_weight: str | None = None
    frequency: str | None = None
    by: tuple[str, ...] = ()
    method: Any = "logit"
    estimand: str | None = None
    score: str | None = None
    trim: tuple[float, float] | None = None
    clip: tuple[float, float] | None = None
    cap: float | None = None
    outcome_model: Any = None
    missing_outcome: str | None = None
    in_trial: str | None = None
    design: str = "point"
    unit: str | None = None
    time: str | None = None
    comparison: str | None = None
    base_period: str | None = None
    anticipation: int | None = None
    horizon: int | None = None
    moments: int | None = None
    seed: int = 0
    name: str | None = None
    into: str | None = None
    where: str | None = None
    write_scores: bool | None = None

    @property
    def parametric(self) -> bool:
        return self.score is None and isinstance(self.method, str) and self.method in PARAMETRIC

    @property
    def learned(self) -> bool:
        return self.score is None and not self.parametric

    @property
    def auto(self) -> bool:
        return isinstance(self.method, str) and self.method == "auto"

    @property
    def balancing(self) -> bool:
        """Whether the weights are made for one estimand."""
        return self.auto or (self.parametric and self.method in BALANCING)

    @property
    def has_equations(self) -> bool:
        """Whether the weights depend on coefficients, which standard errors can allow for."""
        return self.parametric or self.in_trial is not None

    @property
    def parametric_outcomes(self) -> bool:
        return isinstance(self.outcome_model, str) and self.outcome_model in OUTCOME_MODELS

    @property
    def learner(self) -> str | None:
        """The argument that asks for a model without coefficients, if any does."""
        if self.learned:
            return "method"
        return None if self.outcome_model is None or self.parametric_outcomes else "outcome_model"

    @property
    def keeps_predictions(self) -> bool:
        return isinstance(self.method, Kept) or isinstance(self.outcome_model, Kept)

    @property
    def censored(self) -> bool:
        return self.missing_outcome == "weight"

    def described(self) -> dict[str, Any]:
        """The request as JSON would hold it; an estimator object becomes its description."""

        def plain(value: Any) -> Any:
            if isinstance(value, tuple):
                return list(value)
            if hasattr(value, "fit") or isinstance(value, Kept):
                return description(str(value))
            return value if isinstance(value, str | int | float | None) else str(value)

        return {field.name: plain(getattr(self, field.name)) for field in fields(self)}


def make_request(**given: Any) -> Request:
    for argument in ("covariates", "outcome", "baseline", "categorical", "key", "cluster", "by"):
        given[argument] = _names(argument, given.get(argument))
    for argument in ("treatment", "sample_weight", "frequency", "score", "in_trial", "unit", "time", "name", "into"):
        value = given.get(argument)
        if not (isinstance(value, str) and value.strip()) and (value is not None or argument == "treatment"):
            raise InputError(f"{argument} must be one name, as text; got {value!r}.")
    given["design"] = one_of("design", given.get("design", "point"), designs.NAMES)
    study = designs.study_design(given["design"])
    if given.get("method") is None:
        given["method"] = study.default_method
    given["method"] = _model("method", given["method"], [*PARAMETRIC, "auto", "boosting"], "predict_proba")
    if given.get("outcome_model") is not None:
        choices = [*OUTCOME_MODELS, "boosting", *["auto"] * (given["method"] == "auto")]
        given["outcome_model"] = _model("outcome_model", given["outcome_model"], choices, "predict")
    policies = list(ARGUMENTS["missing_outcome"].choices)
    for argument, choices in (
        ("estimand", list(ESTIMANDS)),
        ("missing_outcome", policies),
        ("comparison", ["not_yet_treated", "never_treated"]),
        ("base_period", ["universal", "varying"]),
    ):
        if given.get(argument) is not None:
            given[argument] = one_of(argument, given[argument], choices)
    for argument in ("trim", "clip"):
        given[argument] = _score_range(argument, given.get(argument))
    for argument in ("seed", "anticipation", "horizon", "moments"):
        if isinstance(given.get(argument), Integral):  # NumPy's too
            given[argument] = int(given[argument])
    request = Request(**given)
    if request.in_trial:
        _check_trial(request)
        request = replace(request, estimand="ATE")
    request = study.with_defaults(request)
    study.check(request)  # first, since the remedies below are for the usual design
    if request.auto:
        request = replace(request, estimand=request.estimand or "ATT", outcome_model=request.outcome_model or "auto")
    if request.learned and request.outcome and request.outcome_model is None:
        request = replace(request, outcome_model="boosting")
    _check_combination(request)
    return request


def stored_request(described: Mapping[str, Any]) -> Request:
    """The request behind `Request.described`."""
    named = (None, "auto", "boosting", *PARAMETRIC, *OUTCOME_MODELS)
    kept = {name: Kept(described[name]) for name in ("method", "outcome_model") if described[name] not in named}
    return make_request(**{**described, **kept})


def _names(argument: str, value: Any) -> tuple[str, ...]:
    names = (
        [] if value is None else [value] if isinstance(value, str) or not hasattr(value, "__iter__") else list(value)
    )
    if isinstance(value, set | frozenset):  # its order, and so which term is the redundant one, would vary by run
        names.sort(key=str)
    if not all(isinstance(name, str) and name.strip() for name in names):
        raise InputError(f"{argument} must be a name or a list of names, as text; got {value!r}.")
    return tuple(dict.fromkeys(map(str, names)))


def _model(argument: str, value: Any, choices: list[str], needs: str) -> Any:
    if isinstance(value, str):
        return one_of(argument, value, choices)
    if isinstance(value, Kept):
        return value
    if isinstance(value, type) or not (hasattr(value, "fit") and hasattr(value, needs)):
        raise InputError(
            f"{argument} must be one of {', '.join(choices)}, or a scikit-learn estimator object with fit "
            f"and {needs}; got {value!r}."
        )
    return value


def _score_range(argument: str, value: Any) -> tuple[float, float] | None:
    if value is None:
        return None
    pair = list(value) if isinstance(value, list | tuple) else []
    if not (len(pair) == 2 and all(isinstance(end, Real) for end in pair) and 0 <= pair[0] < pair[1] <= 1):
        raise InputError(f"{argument} must be (low, high) with 0 <= low < high <= 1; got {value!r}.")
    return float(pair[0]), float(pair[1])


def _check_trial(request: Request) -> None:
    narrow = "To leave out the rows that are least like the trial, use where."
    refused = {
        f"design={request.design!r}": (request.design != "point", "It carries the effect of one treatment."),
        f"estimand={request.estimand!r}": (
            request.estimand not in (None, "ATE"),
            "Its population is the rows outside the trial, and ipw_ate is the effect on them.",
        ),
        f"learned or automatic {request.learner}": (
            request.learner,
            "Use method='logit' or 'entropy', with spline(...) and interact(...) terms and outcome_model='linear'.",
        ),
        "baseline": (request.baseline, "Put the earlier value among the covariates."),
        **{name: (getattr(request, name) is not None, narrow) for name in ("trim", "clip", "cap")},
    }
    for name, (applies, remedy) in refused.items():
        if applies:
            raise InputError(f"in_trial takes no {name}. {remedy}")


def _check_combination(request: Request) -> None:
    method, cap = request.method, request.cap
    refusals = [
        (
            request.where is not None and not (isinstance(request.where, str) and request.where.strip()),
            f"where must be a SQL condition, as text; got {request.where!r}.",
        ),
        (
            not isinstance(request.write_scores, bool | None),
            f"write_scores must be true or false; got {request.write_scores!r}.",
        ),
        (
            cap is not None and not (isinstance(cap, float) and 0.5 <= cap < 1),
            f"cap is a quantile of the weights from 0.5 to below 1, such as 0.99; got {cap!r}.",
        ),
        (
            not isinstance(request.seed, int) or not 0 <= request.seed < 2**31,
            f"seed must be a whole number from 0 to 2^31 - 1; got {request.seed!r}.",
        ),
        (method == "normal" and request.design != "dose", "method='normal' belongs to design='dose'. Pass that too."),
        (request.auto and not request.outcome, "method='auto' chooses its terms for an outcome. Pass outcome too."),
        (
            request.auto and (request.outcome_model != "auto" or cap is not None or request.censored),
            "method='auto' sets its own weights and outcome model. Leave out outcome_model, cap and "
            "missing_outcome='weight', or use method='logit'.",
        ),
        (
            request.balancing and request.estimand not in MAIN_ESTIMANDS,
            f"method={method!r} balances for one estimand: pass estimand='ATT', 'ATU' or 'ATE'. "
            "For the ATO use method='logit', which balances its means exactly.",
        ),
        (
            request.balancing and request.clip is not None,
            f"clip would undo the exact balance of method={method!r}. Use trim, or method='logit'.",
        ),
        (
            request.score is not None and method != "logit" and not (request.in_trial and method in BALANCING),
            "score supplies the scores and method fits them. Give one or the other.",
        ),
        (
            request.frequency is not None
            and (request.learned or not (request.outcome_model is None or request.parametric_outcomes)),
            "frequency needs parametric models, because a learned one puts each row in a fold of its own. Use "
            "method='logit' and outcome_model='linear', or repeat the rows.",
        ),
        (
            request.score is not None and request.censored,
            "missing_outcome='weight' needs a fitted model, and score supplies one. Leave out score.",
        ),
        (
            request.outcome_model is not None and not request.outcome,
            "outcome_model needs to know what to model. Pass outcome too.",
        ),
        (
            bool(request.baseline and request.outcome) and len(request.baseline) != len(request.outcome),
            "Each outcome needs its own baseline. List as many, in the same order.",
        ),
        (
            bool(request.baseline) and isinstance(request.outcome_model, str) and request.outcome_model == "logit",
            "With a baseline the outcome model is of the change, which can be negative. Use outcome_model='linear'.",
        ),
        (
            request.censored and not request.outcome,
            "missing_outcome='weight' needs to know which outcome is missing. Pass outcome too.",
        ),
    ]
    for applies, message in refusals:
        if applies:
            raise InputError(message)

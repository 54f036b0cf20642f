"""The parametric weighting methods, and which designs each one serves."""

from duckipw.errors import InputError
from duckipw.methods.base import Method
from duckipw.methods.cbps import Cbps
from duckipw.methods.entropy import Entropy
from duckipw.methods.ipt import Ipt
from duckipw.methods.linear import Linear
from duckipw.methods.logit import Fractional, Logit
from duckipw.methods.probit import Probit

# Method, then the estimand that it is fitted for; None where one fit serves every estimand.
METHODS: dict[str, dict[str | None, type[Method]]] = {
    "logit": {None: Logit},
    "probit": {None: Probit},
    "entropy": {"ATT": Cbps, "ATU": Cbps, "ATE": Entropy},
    "cbps": {"ATT": Cbps, "ATU": Cbps, "ATE": Cbps},
    "ipt": {"ATT": Cbps, "ATU": Cbps, "ATE": Ipt},
}
OUTCOME_MODELS: dict[str, type[Fractional | Linear]] = {"linear": Linear, "logit": Fractional}
BALANCING = tuple(name for name, variants in METHODS.items() if None not in variants)


def method_for(name: str, estimand: str | None, arms: int, called: str | None = None) -> Method:
    chosen = METHODS[name][estimand if name in BALANCING else None](arms, estimand)
    if arms > 2 and chosen.needs_two_arms:
        raise InputError(
            f"method={called or name!r}{f' for the {estimand}' if name in BALANCING else ''} needs two arms, and the "
            f"treatment has {arms}. Use method='logit', or 'auto', 'entropy' or 'ipt' for the ATE or ATU."
        )
    return chosen

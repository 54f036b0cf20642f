"""What a weighting method must say about itself."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from duckipw.formula import Value, Values, exp, logistic, total


@dataclass(frozen=True)
class Method:
    """Estimating equations: for each block b, the sum of residuals[b] times the terms is zero.

    `eta` holds each block's linear predictor, `p` each arm's probability, and `arm` each arm's 0/1
    indicator; arm 0 is the control. `probabilities`, `residuals` and `log_slope` run on arrays in
    the solver and as SQL in the templates. The defaults are those of the multinomial logistic link.
    """

    arms: int = 2
    estimand: str | None = None

    balances: ClassVar[bool] = False  # the equations ask for equal means, and may have no solution
    sums_to_one: ClassVar[bool] = True
    needs_eta: ClassVar[bool] = False  # the residuals cannot be had from the probabilities alone
    linear: ClassVar[bool] = False

    @property
    def blocks(self) -> int:
        return self.arms - 1

    @property
    def needs_two_arms(self) -> bool:
        return False

    def start(self, shares: np.ndarray) -> np.ndarray:
        """Each block's intercept where no term matters, from the arms' shares of the rows."""
        return np.log(shares[1:] / shares[0])

    def probabilities(self, eta: Values) -> Values:
        if len(eta) == 1:
            return logistic(eta[0])
        logits = [0, *eta]
        return [
            1 / (1 + total(exp(other - own) for j, other in enumerate(logits) if j != k))
            for k, own in enumerate(logits)
        ]

    def log_slope(self, k: int, block: int, p: Values, eta: Values) -> Value:
        """d log p[k] / d eta[block]."""
        return int(k == block + 1) - p[block + 1]

    def residuals(self, arm: Values, p: Values, eta: Values) -> Values:
        """Minus the derivative of `loss` in each eta."""
        raise NotImplementedError

    def curvatures(self, arm: Values, p: Values, eta: Values) -> dict[tuple[int, int], np.ndarray]:
        """The second derivatives of `loss` in blocks (b, c), b <= c, that are not zero."""
        raise NotImplementedError

    def loss(self, arm: Values, p: Values, eta: Values) -> np.ndarray:
        """Each row's part of the convex objective that the solver descends."""
        raise NotImplementedError

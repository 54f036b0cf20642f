"""The just-identified covariate balancing propensity score.

For the ATT and the ATU, entropy balancing and inverse probability tilting are this same estimator.
"""

import numpy as np

from duckipw.formula import Values, total
from duckipw.methods.base import Method


class Cbps(Method):
    balances = True

    @property
    def needs_two_arms(self) -> bool:
        return self.estimand != "ATU"

    def _moves(self, block: int) -> list[tuple[int, int, int]]:
        """(arm that is reweighted, arm that it must come to match, sign of eta in their log odds)."""
        to_treated, to_control = (0, block + 1, 1), (block + 1, 0, -1)
        return {"ATT": [to_treated], "ATU": [to_control], "ATE": [to_treated, to_control]}[str(self.estimand)]

    def _odds(self, block: int, arm: Values, p: Values) -> Values:
        return [arm[moved] * p[goal] / p[moved] for moved, goal, _ in self._moves(block)]

    def residuals(self, arm: Values, p: Values, eta: Values) -> Values:
        return [
            total(
                sign * (arm[goal] - odds)
                for (_, goal, sign), odds in zip(self._moves(b), self._odds(b, arm, p), strict=True)
            )
            for b in range(self.blocks)
        ]

    def curvatures(self, arm: Values, p: Values, eta: Values) -> dict[tuple[int, int], np.ndarray]:
        return {(b, b): total(self._odds(b, arm, p)) for b in range(self.blocks)}

    def loss(self, arm: Values, p: Values, eta: Values) -> np.ndarray:
        pull = total(sign * arm[goal] * eta[b] for b in range(self.blocks) for _, goal, sign in self._moves(b))
        return total(self.curvatures(arm, p, eta).values()) - pull

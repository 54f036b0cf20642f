"""Targeting rules, such as "recent and frequent": the nodes of a small tree of the treatment that the scores miss."""

from collections.abc import Sequence

import numpy as np

from duckipw.basis.curves import MAX_RAMPS, Curve, Ramp, evaluate
from duckipw.basis.study import standardised
from duckipw.basis.treatment import Scores

SPLITS = 7
MAX_RULES = 4
MIN_ROWS = 30  # on either side of a split, and at least MIN_SHARE of all
MIN_SHARE = 0.005
MIN_ERRORS = 4.0

Node = tuple[Ramp, ...]


def find_rules(scores: Scores, columns: Sequence[int]) -> dict[Curve, float]:
    """Each rule, and by how many standard errors the model missed it. The outcome plays no part."""
    study = scores.study
    tree = _Tree(study.x, study.in_arm[scores.arm], columns)
    nodes = [Curve("rule", node) for node in dict.fromkeys(map(tree.sharpened, tree.grow()))]
    values, found = evaluate(nodes, study.x), dict[Curve, float]()
    while nodes and len(found) < MAX_RULES:
        errors = scores.test(values)
        best = int(errors.argmax())
        if errors[best] < MIN_ERRORS or nodes[best] in found:
            break
        found[nodes[best]] = float(errors[best])
        scores = Scores.logistic(study, scores.arm, np.vstack([scores.terms, standardised(values[[best]])]))
    return found


class _Tree:
    def __init__(self, x: np.ndarray, treated: np.ndarray, columns: Sequence[int]) -> None:
        self.x, self.columns, self.orders = x, list(columns), x[list(columns)].argsort(axis=1)
        self.values, self.treated = np.sort(x[self.columns]), treated[self.orders]
        self.least = max(MIN_ROWS, int(MIN_SHARE * len(treated)))

    def grow(self) -> list[Node]:
        """Every node but the root. The leaf that gains most is split first."""
        nodes: list[Node] = []
        leaves: dict[Node, tuple[float, Node]] = {(): self._split((), self.columns)}
        while leaves and len(nodes) < 2 * SPLITS:
            parent = max(leaves, key=lambda leaf: leaves[leaf][0])
            for side in leaves.pop(parent)[1]:
                nodes.append(child := (*parent, side))
                if len(child) < MAX_RAMPS:
                    leaves[child] = self._split(child, self.columns)
        return nodes

    def sharpened(self, node: Node) -> Node:
        """An early cut is blurred by rows that later cuts leave out, so it is made again without them."""
        for k, ramp in enumerate(node[:-1]):
            others = node[:k] + node[k + 1 :]
            if all(other.column != ramp.column for other in others):
                sides = self._split(others, [ramp.column])[1] or (ramp, ramp)
                node = (*node[:k], sides[ramp.width > 0], *node[k + 1 :])
        return tuple(sorted(node))

    def _split(self, node: Node, columns: Sequence[int]) -> tuple[float, tuple[Ramp, ...]]:
        """The fall in squared error from the best cut, and its lower and upper side, if there is one."""
        inside = np.ones(self.x.shape[1], bool)
        for ramp in node:
            inside &= ramp.at(self.x) > 0.5
        rows, least = int(inside.sum()), self.least
        if rows < 2 * least:
            return 0.0, ()
        places = slice(None) if columns == self.columns else [self.columns.index(column) for column in columns]
        kept = np.flatnonzero(inside.take(self.orders[places]))
        values, treated = (table[places].take(kept).reshape(-1, rows) for table in (self.values, self.treated))
        below, treated = np.arange(least, rows - least + 1.0), treated.cumsum(axis=1, dtype=np.int32)
        gains = treated[:, least - 1 : rows - least] - below * (treated[0, -1] / rows)
        gains *= gains * (rows / (below * (rows - below)))
        gains *= values[:, least : rows - least + 1] > values[:, least - 1 : rows - least]
        best, cut = np.unravel_index(gains.argmax(), gains.shape)
        if not gains[best, cut]:
            return 0.0, ()
        low, high = values[best, cut + least - 1 :][:2]
        return float(gains[best, cut]), (Ramp.between(columns[best], high, low), Ramp.between(columns[best], low, high))

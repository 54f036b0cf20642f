"""Regressions of the outcome on blocks of terms, within each arm of the sample."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import duckdb
import numpy as np

from duckipw.quoting import literal
from duckipw.selection.candidates import Candidate
from duckipw.selection.ranking import p_value

MAX_LEVELS = 50
MAX_TERMS = 1_500
BATCH_ROWS = 8_192
REDUNDANT = 1e-6  # the share of a term's length that earlier terms must leave unexplained

Blocks = Mapping[str, Sequence[str]]  # the SQL of each one's terms


class Gain(NamedTuple):
    """What a block adds to the others: its Wald statistic, summed over the arms, and the F test of that."""

    statistic: float
    chance: float


class Regression:
    """Each arm's rows are reduced to their QR triangle, which has the same least squares and makes refits quick."""

    def __init__(self, scratch: duckdb.DuckDBPyConnection, blocks: Blocks) -> None:
        self.owners = np.array(["", *(name for name, terms in blocks.items() for _ in terms)])
        self.arms: list[tuple[np.ndarray, int]] = []  # the triangle and the row count; none if nothing can be fitted
        if not 1 < len(self.owners) <= MAX_TERMS:
            return
        listed = ", ".join(f"CAST({term} AS DOUBLE)" for terms in [["1"], *blocks.values()] for term in terms)
        counts = "SELECT _ipw_arm, count(_ipw_y), avg(_ipw_y) FROM sample GROUP BY 1 ORDER BY 1"
        for arm, rows, mean in scratch.execute(counts).fetchall():
            if rows >= 2 * len(self.owners):
                triangle, y = np.empty((0, len(self.owners) + 1)), f"_ipw_y - {literal(mean)}"
                sql = f"SELECT {listed}, {y} FROM sample WHERE _ipw_arm = {arm} AND _ipw_y IS NOT NULL"
                for batch in scratch.sql(sql).to_arrow_reader(BATCH_ROWS):
                    values = np.array([np.from_dlpack(column) for column in batch.columns]).T
                    triangle = np.asarray(np.linalg.qr(np.vstack([triangle, values]), mode="r"))
                if triangle[:, -1].any():  # else the outcome is constant in this arm
                    self.arms.append((triangle, rows))

    def gains(self, names: Sequence[str], without: Collection[str] = ()) -> dict[str, Gain]:
        """Of each named block, in the regression that leaves out the blocks in `without`."""
        fits = self._fits(without)
        freedom, gains = sum(fit.df_resid for fit, _ in fits), {}
        for name in names:
            tested = [(fit, np.eye(len(owners))[owners == name]) for fit, owners in fits if name in owners]
            statistic = sum(fit.wald_test(rows, use_f=False, scalar=True).statistic for fit, rows in tested)
            gains[name] = Gain(statistic, p_value(statistic, sum(len(rows) for _, rows in tested), freedom, freedom))
        return gains

    def loss(self, names: Collection[str], without: Collection[str]) -> float:
        """The Wald statistic of the named blocks together."""
        pairs = zip(self._fits(without), self._fits({*without, *names}), strict=True)
        return sum((reduced.ssr - full.ssr) / full.scale for (full, _), (reduced, _) in pairs)

    def _fits(self, without: Collection[str]) -> list[tuple[Any, np.ndarray]]:
        """Each arm's fit, and the blocks of its terms. Of two terms that say the same, the later is left out."""
        from statsmodels.regression.linear_model import OLS  # takes a second

        fits = []
        for triangle, rows in self.arms:
            lengths = np.linalg.norm(triangle[:, :-1], axis=0)
            used = (np.abs(triangle.diagonal()[:-1]) > REDUNDANT * lengths) & ~np.isin(self.owners, list(without))
            model = OLS(triangle[:, -1], triangle[:, :-1][:, used] / lengths[used], hasconst=False)
            model.df_resid = rows - used.sum()
            fits.append((model.fit(), self.owners[used]))
        return fits


def can_be_regressed(candidate: Candidate) -> bool:
    return not candidate.categorical or candidate.levels <= MAX_LEVELS


def blocks_of(scratch: duckdb.DuckDBPyConnection, candidates: Sequence[Candidate]) -> dict[str, list[str]]:
    """Each candidate's terms, by its alias."""
    listed = [f"list(DISTINCT {c.alias})" if c.categorical else f"count({c.alias}) < count(*)" for c in candidates]
    (row,) = scratch.execute(f"SELECT {', '.join([*listed, 'count(*)'])} FROM sample").fetchall()
    blocks = {}
    for candidate, found in zip(candidates, row, strict=False):
        x = candidate.alias
        if candidate.categorical:
            blocks[x] = [f"{x} IS NOT DISTINCT FROM {literal(level)}" for level in sorted(found, key=repr)[1:]]
            continue
        is_curved = any(explained.is_curved for explained in candidate.explains.values())
        hinges = [f"greatest({x} - {literal(cut)}, 0)" for cut in sorted(set(candidate.quartiles)) if is_curved]
        slopes = [f"coalesce({x} - {literal(candidate.quartiles[1])}, 0)", *hinges]
        blocks[x] = [f"{slope} / {literal(candidate.scale)}" for slope in slopes] + [f"{x} IS NULL"] * found
    return blocks

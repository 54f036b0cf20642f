"""Regressions of the outcome on blocks of terms, within each arm of the sample."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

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


class Fit(NamedTuple):
    """One arm's least squares."""

    owners: np.ndarray  # each term's block
    levers: np.ndarray  # (terms, terms): times `explained`, the coefficients
    explained: np.ndarray  # the outcome, in orthonormal directions that span the terms
    residual_squares: float
    freedom: int

    @property
    def variance(self) -> float:
        return max(self.residual_squares / self.freedom, 1e-300)

    def wald(self, name: str) -> float:
        directions = np.linalg.qr(self.levers[self.owners == name].T).Q
        return float(np.square(self.explained @ directions).sum() / self.variance)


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
        freedom, gains = sum(fit.freedom for fit in fits), {}
        for name in names:
            statistic, terms = sum(fit.wald(name) for fit in fits), sum((fit.owners == name).sum() for fit in fits)
            gains[name] = Gain(statistic, p_value(statistic, terms, freedom, freedom))
        return gains

    def loss(self, names: Collection[str], without: Collection[str]) -> float:
        """The Wald statistic of the named blocks together."""
        pairs = zip(self._fits(without), self._fits({*without, *names}), strict=True)
        return sum((reduced.residual_squares - full.residual_squares) / full.variance for full, reduced in pairs)

    def _fits(self, without: Collection[str]) -> list[Fit]:
        """Of two terms that say the same, the later is left out."""
        fits = []
        for triangle, rows in self.arms:
            lengths = np.linalg.norm(triangle[:, :-1], axis=0)
            used = (np.abs(triangle.diagonal()[:-1]) > REDUNDANT * lengths) & ~np.isin(self.owners, list(without))
            columns = np.c_[triangle[:, :-1][:, used] / lengths[used], triangle[:, -1]]
            reduced = np.asarray(np.linalg.qr(columns, mode="r"))
            levers, y = np.linalg.pinv(reduced[:-1, :-1]), reduced[:, -1]
            fits.append(Fit(self.owners[used], levers, y[:-1], y[-1] ** 2, rows - used.sum()))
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

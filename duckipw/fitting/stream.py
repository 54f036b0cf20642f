"""The queries that stream the rows that a model is fitted on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from duckipw.engines.base import Engine, in_block_sample, numbered
from duckipw.fitting.rows import Reader
from duckipw.quoting import literal
from duckipw.spec.design import Term
from duckipw.spec.model import Model, level_term_sql

SAMPLE_ROWS = 250_000
SAMPLE_CELLS = 12_000_000
# Streamed as they are stored, which moves fewer bytes than doubles would. Arrow packs booleans into bits.
STREAMED_AS_IS = {"BOOLEAN": "CAST({} AS TINYINT)"} | dict.fromkeys(
    ["TINYINT", "SMALLINT", "INTEGER", "BIGINT", "FLOAT", "DOUBLE"], "{}"
)


@dataclass(frozen=True)
class Counts:
    counts: np.ndarray  # (groups, arms): the rows that carry weight
    compact: bool  # whether each group's rows lie together in the table, so that they come together without a sort
    represented: np.ndarray  # the same as counts, but for the rows that a frequency stands for


class Stream:
    """Queries over the rows that have a treatment value, are not trimmed and are in the given groups."""

    def __init__(self, engine: Engine, model: Model, within_trim: str | None = None, outside: bool = False) -> None:
        """With `outside`, the rows outside a trial come too. Their arm is -1, so they are counted last."""
        self.engine, self.model, self.is_trimmed = engine, model, bool(within_trim)
        has_arm = f"{model.arms.sql} >= 0" if model.arms.rows_without and not outside else None
        self.strata = model.method.arms + outside
        self.conditions = [test for test in (has_arm, within_trim) if test]
        self.group = "_ipw_group" if model.roles.by else "0"
        self.sample_rows = self.sample_size(SAMPLE_ROWS)
        stored = {
            c.as_number: STREAMED_AS_IS[c.type].format(c.sql)
            for c in model.roles.covariates
            if c.type in STREAMED_AS_IS
        }
        streamed = [("1e0", 0.0), *(_streamed(model.design.terms[j], stored) for j in model.design.numeric)]
        self.numeric = {f"x_{j}": sql for j, (sql, _) in enumerate(streamed)}
        self.reader = Reader(model.design, np.array([centre for _, centre in streamed]))

    def sample_size(self, least: int) -> int:
        return min(max(least, self.model.arms.rows // 16), SAMPLE_CELLS // self.model.design.dense)

    def source(self, groups: Sequence[int], *extra: str | None, table: str | None = None) -> str:
        source = table or self.engine.table
        if self.model.roles.by:
            source += " JOIN {} ON {}".format(*self.model.groups_sql(self.engine.side("groups"), self.among(groups)))
        conditions = [condition for condition in (*self.conditions, *extra) if condition]
        return source + (f" WHERE {' AND '.join(conditions)}" if conditions else "")

    def among(self, groups: Sequence[int]) -> str:
        if len(groups) == self.model.groups:
            return ""
        return f" WHERE group_id IN ({', '.join(map(str, groups)) or 'NULL'})"

    def counted(self) -> Counts:
        model = self.model
        if not (model.roles.by or self.has_weight or self.is_trimmed):
            counts = np.array([[*model.arms.counts, model.arms.rows_without][: self.strata]])
            return Counts(counts, True, counts)
        place = model.row_id if model.roles.by and not self.engine.distributed else None
        copies = f"sum({model.roles.frequency.as_number})" if model.roles.frequency else "count(*)"
        found = self.engine.rows(
            f"""SELECT {self.group} + 0, {model.arms.sql}, count(*), {copies}, min({place or 0}), max({place or 0})
            FROM {self.source(range(model.groups), self.has_weight)} GROUP BY 1, 2"""
        )
        group, arm, count, total, first, last = np.array(found, np.int64).reshape(-1, 6).T
        counts, represented = np.zeros((2, model.groups, self.strata), np.int64)
        counts[group, arm], represented[group, arm] = count, total
        end, start = np.zeros(model.groups, np.int64), np.full(model.groups, last.max(initial=0))
        np.maximum.at(end, group, last)
        np.minimum.at(start, group, first)
        return Counts(counts, bool(place) and bool((end - start <= 2 * counts.sum(axis=1)).all()), represented)

    @property
    def has_weight(self) -> str | None:
        return f"{self.model.weight_sql} > 0" if self.model.roles.sample_weight or self.model.roles.frequency else None

    def select(
        self, groups: Sequence[int], keep_rates: np.ndarray | None = None, where: str | None = None, **extra: str
    ) -> str:
        """With `keep_rates` (groups, arms), a sample whose weights stand for the rows left out."""
        model, design = self.model, self.model.design
        values = self.numeric | {"group_id": self.group, "arm": model.arms.sql, "weight": model.weight_sql}
        if model.roles.frequency:
            values["frequency"] = f"greatest({model.roles.frequency.as_number}, 1)"
        table, sampled = None, None
        if keep_rates is not None and (keep_rates[list(groups)] < 1).any():
            table, sampled, rate = self._sample(keep_rates, float(keep_rates[list(groups)].max()))
            values["weight"] += f" / {rate}"
        values |= {f"level_{c.first}": level_term_sql(c, self.engine.dialect) for c in design.categories}
        values |= {nuisance.response_name: nuisance.response for nuisance in model.nuisances}
        listed = ", ".join(f"{value} AS {name}" for name, value in (values | extra).items())
        return f"SELECT * FROM (SELECT {listed} FROM {self.source(groups, sampled, where, table=table)})"

    def _sample(self, keep_rates: np.ndarray, highest: float) -> tuple[str | None, str, str]:
        """What to read instead of the table, the test that keeps a row, and the row's chance of being kept."""
        model, row = self.model, self.model.row_id
        arm = (
            model.arms.sql
            if self.strata == model.method.arms
            else f"({model.arms.sql} + {self.strata}) % {self.strata}"
        )
        cell = f"{self.group} * {self.strata} + {arm} + 1"
        rate = f"list_extract({literal(keep_rates.ravel().tolist())}, greatest({cell}, 1))"
        if not row:
            return numbered(self.engine.table), in_block_sample("_ipw_place", rate), rate
        # A test that reads no column, in a query of its own, lets DuckDB skip blocks.
        blocks = f"(SELECT *, {row} AS {row} FROM {self.engine.table} WHERE {in_block_sample(row, highest)})"
        return None if self.engine.distributed else blocks, in_block_sample(row, rate), rate

    def keep_rates(self, counts: np.ndarray, rows: int) -> np.ndarray:
        """All of a small group. Of a large one an equal number from each arm, so a rare arm comes whole."""
        rates = np.minimum(1, rows / counts.shape[1] / np.maximum(counts, 1))
        return np.where(counts.sum(axis=1, keepdims=True) <= self.sample_rows, 1.0, rates)


def _streamed(term: Term, stored: dict[str, str]) -> tuple[str, float]:
    """A term's SQL, and what is still to be subtracted from it."""
    is_plain = term.value in stored and term.factor == 1 and term.missing_term is None
    return (stored[term.value], term.centre) if is_plain else (term.sql, 0.0)

"""Passes over the rows of a dose, each row as its centred marginals. Few rows are held; more are streamed."""

from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from operator import iadd
from typing import Any

import numpy as np
import pyarrow as pa

from duckipw.engines.base import Progress
from duckipw.fitting.passes import WORKER_CELLS
from duckipw.fitting.rows import Rows
from duckipw.fitting.stream import SAMPLE_CELLS, Stream
from duckipw.fitting.workers import MAX_THREADS, in_workers
from duckipw.formula import Sql, Values, indicator, text
from duckipw.methods.dose import Constants, centre
from duckipw.solver.kernel import CHUNK_CELLS
from duckipw.spec.doses import covariate_terms, dose_of, weighting_of
from duckipw.spec.model import level_term_sql

WARM_ROWS = 60_000  # in the sample of a large group

Add = Callable[[Any, Rows, Constants, Values], None]  # into, rows, their groups' constants, their centred marginals


class Scans:
    def __init__(self, stream: Stream, progress: Progress) -> None:
        """Reads each group's size and means."""
        model, dose = stream.model, dose_of(stream.model)
        self.stream, self.progress, self.held = stream, progress, dict[bool, list[Rows]]()
        self.weighting, self.places = weighting_of(model), covariate_terms(model.design)
        terms, weight = dose.terms(Sql(dose.response)), Sql(model.weight_sql)
        self.dose_terms = {f"dose_{k}": text(term) for k, term in enumerate(terms)}
        self.marginals = self.weighting.marginals(terms, list(map(self._term, self.places)))  # over the user's table
        means = ", ".join(f"sum({weight * value}) / sum({weight})" for value in self.marginals)
        found = np.zeros((4 + len(self.marginals), model.groups))
        for row in stream.engine.rows(
            f"""SELECT {stream.group} + 0, count(*), sum({weight}), min({dose.response}) < max({dose.response}), {means}
            FROM {stream.source(range(model.groups), stream.has_weight)} GROUP BY 1"""
        ):
            found[:, row[0]] = row
        self.rows, self.mass, self.varies = found[1:4]
        # The last digits of a mean depend on the order of summation.
        self.known = {f"mean_{j}": mean.round(13) for j, mean in enumerate(found[4:])}

    def _term(self, j: int) -> Sql:
        design, dialect = self.stream.model.design, self.stream.engine.dialect
        levels = (indicator(f"{level_term_sql(c, dialect)} = {j}") for c in design.categories if j in c.terms)
        return next(levels, None) or Sql(f"({design.terms[j].sql})")

    def total(self, zero: Callable[[], Any], add: Add, chosen: np.ndarray, sampled: bool = False) -> Any:
        """Sums over the rows of the groups that are `chosen`, or over a sample of each."""
        stream, dense, width = self.stream, self.stream.model.design.dense, 4 * len(self.marginals)
        workers = max(1, min(MAX_THREADS, WORKER_CELLS // (len(chosen) * width**2)))
        parts, chunk = [zero() for _ in range(workers)], max(CHUNK_CELLS // (2 * width), 1_024)

        def work(worker: int, batch: Rows | pa.RecordBatch) -> None:
            whole = batch if isinstance(batch, Rows) else stream.reader.rows(batch)
            for rows in (whole[start : start + chunk] for start in range(0, len(whole), chunk)):
                if chosen[group := rows.columns["group_id"]].any():
                    known = {k: v[group[0] if group[0] == group[-1] else group] for k, v in self.known.items()}
                    x = [rows.dense[j] if j < dense else (rows.codes == j).any(axis=0) for j in self.places]
                    marginals = self.weighting.marginals([rows.columns[name] for name in self.dose_terms], x)
                    add(parts[worker], rows, known, centre(marginals, known))

        def run(batches: Iterable[Rows | pa.RecordBatch]) -> Iterator[None]:
            in_workers(workers, filter(len, batches), work, lambda: self.progress("Fitting", 0, 0))
            return iter(())

        def read(groups: np.ndarray, use: Callable[[Iterator[pa.RecordBatch]], Iterator[Any]]) -> list[Any]:
            listed = np.flatnonzero(groups).tolist()
            query = stream.select(listed, rates[:, None] if sampled else None, stream.has_weight, **self.dose_terms)
            return stream.engine.map_batches(query, use, len(listed) > 1)

        rates = np.minimum(1, (WARM_ROWS if sampled else np.inf) / self.rows.clip(1))
        if self.rows @ rates * (dense + 8) < SAMPLE_CELLS / 2:
            if sampled not in self.held:
                self.held[sampled] = read(self.rows > 0, lambda batches: map(stream.reader.rows, filter(len, batches)))
            run(self.held[sampled])
        elif chosen.any():
            read(chosen, run)
        return reduce(iadd, parts)

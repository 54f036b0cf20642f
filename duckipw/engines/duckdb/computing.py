"""A fit that changes nothing in its table: each score is computed, from the coefficients, whenever it is read."""

import re
from collections.abc import Mapping
from dataclasses import replace

from duckipw.engines.duckdb.engine import DuckEngine
from duckipw.errors import InputError
from duckipw.quoting import folded, identifier, literal
from duckipw.spec.columns import FLOATING
from duckipw.spec.model import Model
from duckipw.spec.scoring import SCORED, Scoring, side_mark, with_scores

# Their last digits differ from one reading to the next, which would change a hash.
PARALLEL_SUMS = re.compile(r"\b(f?sum|f?avg|mean|product|stddev|var|covar|corr|regr)\w*\(", re.IGNORECASE)


class ComputingEngine(DuckEngine):
    """Where its parent runs an UPDATE, it wraps the rows in one more SELECT."""

    def begin(self, model: Model) -> Model:
        """Call this between `stages.prepare` and `stages.complete`."""
        names = [model.written(stem) for stem in model.owned_stems]
        for column in model.roles.columns:
            if folded(column.name) in map(folded, names):
                raise InputError(f"The fit both reads and computes {column.name!r}. Pass name, to use another.")
        # A view may show the column of a fit on its table, which this fit's then hides.
        others = f"COLUMNS(lambda name: lower(name) NOT IN {literal([name.lower() for name in ['', *names]])})"
        blank = "".join(f", CAST(NULL AS DOUBLE) AS {identifier(name)}" for name in names)
        self.unscored, self.scores = self.table, [Scoring(others + blank)]
        model = replace(model, scores=tuple(self.scores))
        return suited_to_view(self, model) if self.name.is_view else model

    def write(self, values: Mapping[str, str], joined: str | None = None, on: str | None = None) -> None:
        if not values:
            return

        def replaced(name: str, value: str) -> str:
            chosen = f"CASE WHEN _ipw_group IS NULL THEN {name} ELSE {value} END" if joined else value
            return f"CAST({chosen} AS DOUBLE) AS {name}"

        listed = ", ".join(replaced(identifier(name), value) for name, value in values.items())
        join = f" LEFT JOIN {joined} ON {on}" if joined else ""
        self.scores.append(Scoring(self._kept(f"{SCORED}.* REPLACE ({listed})"), self._kept(join)))
        rows = f"FROM {self.unscored}" if self.unscored != self.name.sql else self.selected(None)
        self.table = f"({with_scores(rows, self.scores, self.token, self.side)})"

    def _kept(self, sql: str) -> str:
        """The same SQL on copies of the coefficients, since the refit after trimming overwrites them."""

        def copied(found: re.Match[str]) -> str:
            name = found[1] if found[1] == "groups" else f"{found[1]}_{len(self.scores)}"
            if name != found[1]:
                self.rows(f"CREATE TABLE IF NOT EXISTS {self.side(name)} AS FROM {found[0]}")
            return side_mark(self.token, name)

        return re.sub(re.escape(self.side("")) + r"(\w+)", copied, sql)

    def settle(self, model: Model) -> Model:
        if self.alterations.dropped:  # the columns of the fit that this one replaces
            self.alter_table()
        self.table = self.unscored
        return replace(model, scores=tuple(self.scores))


def suited_to_view(engine: DuckEngine, model: Model) -> Model:
    ((_, plan),) = engine.rows(f"EXPLAIN (FORMAT json) FROM {engine.name.sql}")
    if PARALLEL_SUMS.search(plan) and any(column.type in FLOATING for column in model.roles.columns):
        model = replace(model, canary=0)  # matches no version's, so rows are compared by checksum, to 11 digits
    # DuckDB 1.5.5's SQLite scanner fails if a step that reads it is used twice.
    return replace(model, reads_once="sqlite_scan" in plan.lower())

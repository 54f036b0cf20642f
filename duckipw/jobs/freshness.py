"""Staleness that the macros' own check does not see."""

from duckipw.engines.duckdb import copies
from duckipw.engines.duckdb.connections import translated
from duckipw.engines.duckdb.results import DuckFit
from duckipw.errors import StaleError
from duckipw.quoting import identifier
from duckipw.results import Fit


def require_fresh_outcome_model(fit: Fit) -> None:
    """The macros look at a modelled outcome only when they use its model."""
    if fit.request["outcome_model"] is not None:
        fit.rows("means", estimator="aipw", se="fixed", missing_outcome=fit.request["missing_outcome"] or "drop")


def require_fresh_copy(fit: DuckFit, source: str) -> None:
    """The macros see only the table that `into` made, and not where its rows came from."""
    con, table = fit.connection(), fit.stored.table
    with translated():
        original = con.sql(copies.source_query(con, source, table))
        copy = con.sql(f"SELECT {', '.join(map(identifier, fit.stored.record['copied']))} FROM {table.sql}")
        # Two sums of hashes take one scan each and no memory, where EXCEPT ALL would hold a table.
        summary = "count(*), sum(hash(hash(*COLUMNS(*))))"
        same = original.columns == copy.columns and original.types == copy.types
        if not (same and original.aggregate(summary).fetchall() == copy.aggregate(summary).fetchall()):
            raise StaleError(f"The fit on {fit.table} is stale: it is a copy of {source}, which now differs. Refit.")

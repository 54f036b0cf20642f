"""A fit whose rows its design derives from the user's table, and keeps in a side table."""

from collections.abc import Mapping

from duckipw.engines.base import OWN_ROWS
from duckipw.engines.duckdb.engine import DuckDialect, DuckEngine
from duckipw.quoting import identifier
from duckipw.spec.model import Model


class SidedEngine(DuckEngine):
    """Once the side table OWN_ROWS is saved, that is the table. The user's is never written to."""

    def save_query(self, name: str, sql: str) -> None:
        super().save_query(name, sql)
        if name == OWN_ROWS:
            self.table, self.where, self.dialect = self.side(name), None, DuckDialect()

    def write(self, values: Mapping[str, str], joined: str | None = None, on: str | None = None) -> None:
        for name in values:
            self.rows(f"ALTER TABLE {self.table} ADD COLUMN IF NOT EXISTS {identifier(name)} DOUBLE")
        if values:
            assignments = ", ".join(f"{identifier(name)} = {value}" for name, value in values.items())
            self.rows(f"UPDATE {self.table} SET {assignments}{f' FROM {joined} WHERE {on}' if joined else ''}")

    def settle(self, model: Model) -> Model:
        if self.alterations.dropped:  # the columns of the fit that this one replaces
            self.alter_table()
        return model

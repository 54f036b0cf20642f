"""Where things are in a DuckDB database: the user's table, and the names of what duckipw adds."""

from dataclasses import dataclass

import duckdb

from duckipw.errors import InputError, did_you_mean
from duckipw.quoting import folded, identifier, literal, name_parts

SCHEMA = "_ipw"
SIGNATURE = "duckipw fit"  # in every macro that we made, and so in none of the user's
DATABASE_DIGITS = 8  # a fit's token has this many that name its database, and as many of its own
COLUMN_MARK = "Written by duckipw. A refit replaces it and duckipw drop removes it."
VIEW_MARK = "Made by duckipw. duckipw drop removes it."
COPY_MARK = "Copied by duckipw. A refit with into replaces it and duckipw drop removes it."


@dataclass(frozen=True)
class TableName:
    catalog: str
    schema: str
    name: str
    is_view: bool = False

    @property
    def sql(self) -> str:
        return identifier(self.catalog, self.schema, self.name)

    @property
    def condition(self) -> str:
        """Picks this table from duckdb_tables(), duckdb_columns() or duckdb_indexes()."""
        return (
            f"database_name = {literal(self.catalog)} AND schema_name = {literal(self.schema)} "
            f"AND table_name = {literal(self.name)}"
        )

    def dispatcher(self, fit: str | None) -> str:
        """The macro that writes a fit's queries."""
        return identifier(self.catalog, self.schema, dispatcher_name(self.name, fit))

    def is_named_like(self, other: "TableName") -> bool:
        """Within its database, which may be attached under any name."""
        return (folded(self.schema), folded(self.name)) == (folded(other.schema), folded(other.name))


def dispatcher_name(table: str, fit: str | None) -> str:
    return f"{SIGNATURE}{f' [{fit.lower()}]' if fit else ''} of {table}"


def side_table(token: str, name: str) -> str:
    return f"{SCHEMA}.fit_{token}_{name}"


def current_database(con: duckdb.DuckDBPyConnection) -> str:
    return str(con.execute("SELECT current_database()").fetchall()[0][0])


def candidate_places(con: duckdb.DuckDBPyConnection, name: str) -> list[TableName]:
    """Where SQL would look for a table of this name, in order."""
    *qualifiers, table = name_parts(name)
    wanted = [f"lower({literal(part)})" for part in qualifiers]
    if not qualifiers:
        condition = "(in_search_path(database_name, schema_name) OR database_name = 'temp')"
    elif len(qualifiers) == 1:
        condition = (
            f"(lower(schema_name) = {wanted[0]} AND in_search_path(database_name, 'main') "
            f"OR lower(database_name) = {wanted[0]} AND schema_name = 'main')"
        )
    else:
        condition = f"lower(database_name) = {wanted[0]} AND lower(schema_name) = {wanted[1]}"
    places = con.execute(
        f"""SELECT database_name, schema_name FROM duckdb_schemas()
        WHERE {condition} AND database_name <> 'system' AND schema_name NOT IN ('pg_catalog', 'information_schema')
        ORDER BY database_name <> 'temp' ASC, database_name <> current_database() ASC,
            list_position(current_schemas(false), schema_name) ASC NULLS LAST"""
    ).fetchall()
    return [TableName(catalog, schema, table) for catalog, schema in places]


def find_table(con: duckdb.DuckDBPyConnection, name: str) -> TableName | None:
    *qualifiers, table = name_parts(name)
    existing = _relations(con, f"lower(name) = lower({literal(table)})")
    found = [
        relation
        for place in candidate_places(con, name)
        for relation in existing
        if relation.catalog == place.catalog and relation.is_named_like(place)
    ]
    if qualifiers and len({relation.schema for relation in found}) > 1:
        raise InputError(f"{name!r} could be {found[0].sql} or {found[1].sql}. Write all three parts of its name.")
    return found[0] if found else None


def require_table(con: duckdb.DuckDBPyConnection, name: str) -> TableName:
    if found := find_table(con, name):
        return found
    known = [
        table.name if table.schema == "main" else f"{table.schema}.{table.name}"
        for table in _relations(con, f"schema_name <> '{SCHEMA}'")
    ]
    raise InputError(f"There is no table named {name!r}. {did_you_mean(name, known)}")


def _relations(con: duckdb.DuckDBPyConnection, condition: str) -> list[TableName]:
    own = "database_name <> 'system' AND NOT internal"  # or DuckDB would first make the system's views
    rows = con.execute(
        f"""FROM (SELECT database_name, schema_name, table_name AS name, false FROM duckdb_tables() WHERE {own}
        UNION ALL SELECT database_name, schema_name, view_name, true FROM duckdb_views() WHERE {own})
        WHERE {condition}"""
    ).fetchall()
    return [TableName(*row) for row in rows]

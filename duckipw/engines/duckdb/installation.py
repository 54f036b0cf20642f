"""Keep the public macros in step with a database's fits."""

from collections import defaultdict

import duckdb

from duckipw.compile import macros
from duckipw.engines.duckdb.catalog import current_database
from duckipw.engines.duckdb.registry import Registry
from duckipw.errors import InputError
from duckipw.quoting import identifier

Found = defaultdict[str, dict[str, bool]]  # for each database, its macros with our names, and whether each is ours


def check_names_free(found: Found, catalog: str) -> None:
    for name, ours in found[catalog].items():
        if not ours:
            raise InputError(f"The database has a macro {name} that duckipw did not create. Rename or drop it.")


def update_macros(registry: Registry, found: Found) -> None:
    """Make the public macros know the database's fits, or remove them with its last fit.

    A connection whose own database has none gets temporary ones, to call on attached databases' tables.
    """
    con, fits = registry.con, registry.names()
    if fits:
        con.execute(";".join(macros.create_public(registry.catalog, fits)))
    else:
        _drop_ours(con, registry.catalog, found[registry.catalog])

    _drop_ours(con, "temp", found["temp"])
    current = current_database(con)
    others = {catalog for catalog, named in found.items() if any(named.values())} - {"temp", registry.catalog}
    has_own = bool(fits if current == registry.catalog else found[current])
    if not has_own and all(found["temp"].values()):
        attached = fits + [fit for catalog in sorted(others) for fit in Registry(con, catalog).names()]
        if attached and current != registry.catalog:
            con.execute(";".join(macros.create_public("temp", attached)))


def public_macros(con: duckdb.DuckDBPyConnection) -> Found:
    """This takes as long as a small fit's Newton steps, so it is asked once."""
    found: Found = defaultdict(dict)
    for catalog, name, ours in con.execute(
        f"""SELECT database_name, lower(function_name), bool_and(contains(macro_definition, '{macros.SIGNATURE}'))
        FROM duckdb_functions()
        WHERE schema_name = 'main' AND function_type = 'table_macro' AND lower(function_name) IN {macros.PUBLIC_NAMES}
        GROUP BY 1, 2"""
    ).fetchall():
        found[catalog][name] = ours
    return found


def _drop_ours(con: duckdb.DuckDBPyConnection, catalog: str, named: dict[str, bool]) -> None:
    for name, ours in named.items():
        if ours:
            con.execute(f"DROP MACRO TABLE {identifier(catalog, 'main', name)}")

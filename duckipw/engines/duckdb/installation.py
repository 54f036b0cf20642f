"""Keep the public macros in a database for as long as it has fits."""

from collections import defaultdict
from collections.abc import Sequence

import duckdb

from duckipw.engines.duckdb import macros
from duckipw.engines.duckdb.catalog import DATABASE_DIGITS, SIGNATURE, current_database
from duckipw.engines.duckdb.registry import Registry
from duckipw.errors import InputError
from duckipw.quoting import identifier
from duckipw.version import RELEASE

Fits = Sequence[tuple[str, str | None, str]]
# For each database, its macros with our names: the definition, or None for one of the user's.
Found = defaultdict[str, dict[str, str | None]]


def check_names_free(found: Found, catalog: str) -> None:
    for name, ours in found[catalog].items():
        if not ours:
            raise InputError(f"The database has a macro {name} that duckipw did not create. Rename or drop it.")


def update_macros(registry: Registry, found: Found) -> None:
    """Install the public macros with a database's first fit, and remove them with its last.

    A connection whose own database has none gets temporary ones, to call on attached databases' tables.
    """
    con, fits, current = registry.con, registry.names(), current_database(registry.con)
    _install(con, registry.catalog, fits, found)
    others = {catalog for catalog, named in found.items() if any(named.values())} - {"temp", registry.catalog}
    needs_temporary = current != registry.catalog and not found[current] and all(found["temp"].values())
    attached = [fit for catalog in sorted(others) * needs_temporary for fit in Registry(con, catalog).names()]
    _install(con, "temp", [*fits, *attached] if needs_temporary else [], found)


def _install(con: duckdb.DuckDBPyConnection, catalog: str, fits: Fits, found: Found) -> None:
    present = {name: definition for name, definition in found[catalog].items() if definition}
    if not fits:
        for name in present:
            con.execute(f"DROP MACRO TABLE {identifier(catalog, 'main', name)}")
        con.execute(f"DROP MACRO IF EXISTS {identifier(catalog, 'main', macros.DIRECTORY)}")
        return
    con.execute(macros.create_directory(catalog, fits))
    # A database's tokens all start alike. A shorter one is of an earlier format, whose dispatcher looks for it whole.
    known = {token[:DATABASE_DIGITS] if len(token) == 2 * DATABASE_DIGITS else token for *_, token in fits}
    identity = " ".join([RELEASE, *sorted(known)])
    if not all(f"'{identity}'" in present.get(name, "") for name in macros.PUBLIC_NAMES):
        con.execute(";".join(macros.create_public(catalog, identity)))


def public_macros(con: duckdb.DuckDBPyConnection) -> Found:
    """This takes as long as a small fit's Newton steps, so it is asked once."""
    found: Found = defaultdict(dict)
    for catalog, name, definition in con.execute(
        f"""SELECT database_name, lower(function_name), macro_definition FROM duckdb_functions()
        WHERE schema_name = 'main' AND function_type = 'table_macro'
            AND lower(function_name) IN {macros.PUBLIC_NAMES}"""
    ).fetchall():
        is_ours = SIGNATURE in definition and found[catalog].get(name, True)
        found[catalog][name] = definition if is_ours else None
    return found

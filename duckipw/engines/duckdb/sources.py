"""Where rows come from: a table, a view, a SELECT, a Parquet file or a call such as read_csv(...)."""

import glob
import os
import re
from contextlib import suppress
from pathlib import Path

import duckdb

from duckipw import credentials
from duckipw.engines.duckdb import ownership
from duckipw.engines.duckdb.catalog import TableName, find_table, require_table
from duckipw.engines.duckdb.registry import Registry
from duckipw.errors import InputError
from duckipw.quoting import identifier, literal, parquet_pattern, where_clause

DATA_FILE = re.compile(r"'?(.*\.(parquet|csv|tsv|jsonl|ndjson|xlsx)(\.gz)?)'?", re.IGNORECASE | re.DOTALL)
TABLE_FUNCTION = re.compile(r"\s*(read_\w+|\w+_scan)\s*\(.*\)\s*", re.IGNORECASE | re.DOTALL)
# Where the path starts, in a Parquet file's name or in the first argument of read_csv('...') and its like.
DATA_PATH = re.compile(r"\s*(?:read_\w+|\w+_scan)\s*\(\s*'(?P<argument>)|'?(?P<file>).*\.parquet'?$", re.IGNORECASE)
QUERY = re.compile(r"(\s|\(|--[^\n]*\n|/\*.*?\*/)*(select|with|from)[\s(*]", re.IGNORECASE | re.DOTALL)


def is_query(source: str) -> bool:
    return bool(QUERY.match(source))


def is_file(con: duckdb.DuckDBPyConnection, source: str) -> bool:
    """Or anything else that has no name in the catalog. sales.csv is a file unless the schema sales has a table csv."""
    if is_query(source):
        return True
    if TABLE_FUNCTION.fullmatch(source):
        return len(con.extract_statements(f"FROM {source}")) == 1
    try:
        return bool(DATA_FILE.fullmatch(source)) and not find_table(con, source)
    except InputError:  # no table could be named so
        return True


def in_folder(source: str, folder: Path) -> str:
    """The source, with a relative path in it made to start from the folder."""
    path, call = DATA_PATH.match(source), TABLE_FUNCTION.fullmatch(source)
    reads_server = call and call[1].lower().endswith("_scan") and not credentials.FILE_READER.fullmatch(call[1])
    if not path or "://" in source or reads_server or is_query(source):
        return source
    start = path.start(path.lastgroup or 0)
    if os.path.isabs(source[start:]) or source[start:].startswith("~"):
        return source
    prefix = os.path.join(folder, "")
    return source[:start] + (prefix.replace("'", "''") if call else prefix) + source[start:]


def located(con: duckdb.DuckDBPyConnection, source: str) -> str:
    """The source without credentials, named so that no search path or working directory changes its meaning."""
    if is_file(con, source):
        return credentials.safe_source(in_folder(source, Path.cwd()))
    return require_table(con, source).sql


def query(con: duckdb.DuckDBPyConnection, source: str, target: TableName, where: str | None = None) -> str:
    """The source's rows, without the columns of any fit made on it."""
    if where:
        return f"SELECT * FROM ({query(con, source, target)}){where_clause(where)}"
    if is_query(source):
        if [statement.type for statement in con.extract_statements(source)] != [duckdb.StatementType.SELECT]:
            raise InputError("The table must be one SELECT, with no other statement.")
        return f"SELECT * FROM (\n{source.rstrip().rstrip(';')}\n)"
    if not is_file(con, source):
        table = require_table(con, source)
        if table == target:
            raise InputError("into names the source table itself. Leave it out, or choose a new name.")
        fits = Registry(con, table.catalog).fits_on(table)
        fitted = ", ".join(identifier(name) for fit in fits for name in ownership.owned_columns(con, table, fit))
        return f"SELECT * {f'EXCLUDE ({fitted})' if fitted else ''} FROM {table.sql}"
    if not (named := DATA_FILE.fullmatch(source)):
        return f"SELECT * FROM {source}"
    if named[2].lower() != "parquet":
        raise InputError(
            f"{named[1]!r} is not a Parquet file. Load it with duckipw.files.load_file and fit that table, or run "
            "duckipw analyze."
        )
    # A path that exists is read as it is, even if it looks like a pattern.
    if Path(named[1]).is_file():
        return f"SELECT * FROM read_parquet({literal(glob.escape(named[1]))})"
    return f"SELECT * FROM {parquet_pattern(named[1])}"


def can_see(con: duckdb.DuckDBPyConnection, source: str, target: TableName) -> bool:
    """Whether the source can be read, and is more than a view of its own copy."""
    try:
        rows = query(con, source, target)
        # In DuckDB 1.5 a missing file aborts the transaction, so another connection looks first.
        # It does not share this one's temporary objects.
        with con.cursor() as other, suppress(duckdb.CatalogException, duckdb.BinderException):
            other.sql(rows)
        ((_, plan),) = con.execute(f"EXPLAIN (FORMAT json) {rows}").fetchall()
    except (InputError, duckdb.ProgrammingError, duckdb.IOException, duckdb.PermissionException):
        return False
    return f": {target.catalog}.{target.schema}.{target.name}," not in re.sub(r'[\\"]', "", plan)

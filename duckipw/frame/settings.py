"""The settings of DuckDB's on which the value of a user's expression can depend."""

import re
from collections.abc import Sequence

from duckipw.engines.base import Engine
from duckipw.quoting import literal
from duckipw.spec.columns import ZONED, Column
from duckipw.spec.model import Roles

OF_VALUES = ("integer_division", "ieee_floating_point_ops", "default_collation")
OF_TIMES = ("TimeZone", "Calendar")
MAKES_ZONED = re.compile(r"timestamptz|to_timestamp|time\s*zone", re.IGNORECASE)


def current(engine: Engine, names: Sequence[str] = (*OF_VALUES, *OF_TIMES)) -> dict[str, str]:
    known = engine.rows(f"SELECT name FROM duckdb_settings() WHERE list_contains({literal(list(names))}, name)")
    return {name: engine.rows(f"SELECT CAST(current_setting('{name}') AS VARCHAR)")[0][0] for (name,) in known}


def behind_outcomes(engine: Engine, roles: Roles) -> dict[str, str]:
    """An outcome is read live, so its fingerprint alone cannot tell a reader's setting from new data."""
    computed = roles.computed_outcomes
    if not computed:
        return {}
    is_zoned = any(column.type == ZONED for column in roles.stored(computed))
    is_zoned = is_zoned or any(MAKES_ZONED.search(column.sql) or _calls_macro(engine, column) for column in computed)
    return current(engine, OF_VALUES + OF_TIMES * is_zoned)


def _calls_macro(engine: Engine, column: Column) -> bool:
    called = re.findall(r'(\w+)"?\s*\(', column.sql.lower())
    found = f"FROM duckdb_functions() WHERE NOT internal AND list_contains({literal(called)}, lower(function_name))"
    return bool(called and engine.rows(f"SELECT 1 {found}"))

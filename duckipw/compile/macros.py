"""Turn templates into DuckDB macros: the one place where SQL builds SQL.

Each fit has a router, a scalar macro beside its table that returns the query for a call. The public
macros find it by name, so a call costs the same however many fits there are.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from duckipw.compile import marks, slots, templates
from duckipw.engines.base import Dialect
from duckipw.engines.duckdb.catalog import SCHEMA, TableName, side_table
from duckipw.quoting import NAME_PART, identifier, literal
from duckipw.spec.calls import ARGUMENTS, COLUMNS, MACROS, Macro
from duckipw.spec.model import Model

SIGNATURE = "duckipw fit"  # in every macro that we made, and so in none of the user's
PUBLIC_NAMES = (*(f"ipw_{name}" for name in MACROS), "ipw_fits")
ELSEWHERE = (
    "This duckipw fit is in another database than the macro that was called. Run USE on the database that you "
    "mean, or name the table as 'database.schema.table'."
)


def router_name(table: str, fit: str | None) -> str:
    return f"{SIGNATURE}{f' [{fit.lower()}]' if fit else ''} of {table}"


def router_sql(table: TableName, fit: str | None) -> str:
    return identifier(table.catalog, table.schema, router_name(table.name, fit))


def create_router(model: Model, table: TableName, dialect: Dialect) -> str:
    """`home` is the first part of a qualified name; `known` lists the fits in the public macro's database."""
    prefix = marks.slot("catalog")
    rendered = templates.render(
        model,
        prefix + identifier(table.schema, table.name),
        lambda name: prefix + side_table(model.token, name),
        dialect,
    )
    schema = literal(table.schema.replace('"', '""'))
    names_catalog = f"(parts = '3' OR parts = '2' AND lower(home) <> lower({schema}))"
    # A schema named like the database makes a two-part name ambiguous.
    catalog = (
        f"""CASE WHEN {names_catalog} THEN concat('"', home, '".') """
        f"WHEN lower(current_database()) = lower({literal(table.schema)}) "
        """THEN concat('"', replace(current_database(), '"', '""'), '".') END"""
    )
    # Names in a macro resolve where it is called, so another database's macro can land on this router.
    astray = (f"NOT {names_catalog} AND NOT contains(known, '{model.token}')", literal(ELSEWHERE))
    body = slots.query_expression(rendered, model, catalog, [astray])
    defaults = slots.defaults(model) | {"home": "", "parts": "3", "known": ""}
    parameters = ", ".join(f"{identifier(name)} := {literal(value)}" for name, value in defaults.items())
    return f"CREATE OR REPLACE MACRO {router_sql(table, model.request.name)}(kind, {parameters}) AS {body}"


def router_call(table: TableName, fit: str | None, kind: str, arguments: Mapping[str, Any]) -> str:
    """An expression whose value is the query behind a call. `kind` is SQL."""
    values = {name: _as_text(name, literal(value)) for name, value in arguments.items() if value is not None}
    values["home"] = literal(table.catalog.replace('"', '""'))
    return f"{router_sql(table, fit)}({kind}, {', '.join(f'{identifier(k)} := {v}' for k, v in values.items())})"


def fit_queries(table: TableName, fit: str | None) -> str:
    """A query for the name and text of each that a fit runs itself. The router is bound only once."""
    call = router_call(table, fit, "'store_' || stored", {"estimand": "main"})
    return f"SELECT stored, {call} FROM unnest({literal(templates.FIT_QUERIES)}) AS listed (stored)"


def create_public(catalog: str, fits: Sequence[tuple[str, str | None, str]]) -> Iterator[str]:
    """The statements that make the public macros, from each fit's (table, name, token)."""
    routers = literal("/".join(["", *(router_name(table, fit).replace('"', '""') for table, fit, _ in fits), ""]))
    known = " ".join(token for *_, token in fits)
    definitions = {name: (*_public(macro, routers, known), _comment(name, macro)) for name, macro in MACROS.items()}
    definitions["fits"] = (
        "database := NULL",
        f"""SELECT * EXCLUDE (token, model)
        FROM query(concat('FROM ', '"' || replace(database, '"', '""') || '".', '{SCHEMA}.fits'))
        WHERE CASE WHEN database IS NOT NULL OR contains('{known}', token) THEN true
            ELSE error({literal(ELSEWHERE)}) END
        ORDER BY schema_name, table_name, fit NULLS FIRST""",
        "Every fit in this database, or in an attached one. Usage: ipw_fits(), ipw_fits(database := 'other').",
    )
    for name, (parameters, body, comment) in definitions.items():
        qualified = identifier(catalog, "main", f"ipw_{name}")
        yield f"CREATE OR REPLACE {'TEMP ' * (catalog == 'temp')}MACRO {qualified}({parameters}) AS TABLE {body}"
        yield f"COMMENT ON MACRO TABLE {qualified} IS {literal(comment)}"


def _as_text(name: str, value: str) -> str:
    """Routers take every argument as text."""
    if ARGUMENTS[name].is_list:
        alone = f"WHEN {value} IS NOT NULL THEN [{value}]::VARCHAR"
        return f"CASE WHEN typeof({value}) LIKE '%]' THEN {value}::VARCHAR {alone} END"
    return f"lower({value}::VARCHAR)" if ARGUMENTS[name].choices else f"{value}::VARCHAR"


def _public(macro: Macro, routers: str, known: str) -> tuple[str, str]:
    """A public macro's parameters and body. Its body must parse to the same tree in every version of DuckDB."""
    parameters = ", ".join(f"{name} := {_default(ARGUMENTS[name].default)}" for name in macro.arguments)
    # p holds the parts of the table's name, with their quotes still doubled.
    unquoted = """lambda s: CASE WHEN s[1] = '"' THEN s[2:-2] ELSE s END"""
    parts = f"list_transform(regexp_extract_all(table_name, {literal(NAME_PART)}), {unquoted})"
    passed = {name: _as_text(name, name) for name in macro.options}
    passed |= {"home": "p[1]", "parts": "len(p)::VARCHAR", "known": f"'{known}'"}
    passed |= {"estimand": literal(macro.estimand)} if macro.estimand else {}
    # A NULL argument drops out, so that the router's default applies, and an older router sees no newer name.
    named = f"lambda v, i: {literal(list(passed))}[i] || ' := ''' || replace(v, '''', '''''') || ''''"
    arguments = marks.joined(f"list_transform([{', '.join(passed.values())}], {named})", ", ")
    router = f"""concat('{SIGNATURE}', ' [' || lower(replace(fit::VARCHAR, '"', '""')) || ']', ' of ', p[-1])"""
    qualified = marks.joined(f"list_concat(p[:-2], [{router}])", '"."')
    routed = f"""CASE WHEN len(p) > 1 OR contains(lower({routers}), lower('/' || {router} || '/'))
        THEN concat('FROM query("', {qualified}, '"(''{macro.kind}'', ', {arguments}, '))')
        ELSE error(concat('There is no fit on ', table_name, ' named ' || fit,
            '. ipw_fits() lists the fits, and duckipw.fit makes one.')) END"""
    body = f"FROM query(list_transform([{parts}], lambda p: {routed})[1])"
    if macro.kind in COLUMNS:
        # Hides the stored tables' statistics: where they rule out the caller's filter, the guard would not run.
        body = f"SELECT unnest([_ipw_result], max_depth := 2) {body} AS _ipw_result"
    return f"table_name, {parameters}", body


def _default(value: object) -> str:
    return str(value) if isinstance(value, float) else literal(value)


def _comment(name: str, macro: Macro) -> str:
    def explained(argument: str) -> str:
        details = ARGUMENTS[argument]
        choices = f" ({', '.join(details.choices)})" if details.choices else ""
        return f"{argument}: {details.help}{choices}"

    return (
        f"{macro.help} Usage: ipw_{name}('table', name := value). " + ". ".join(map(explained, macro.arguments)) + "."
    )

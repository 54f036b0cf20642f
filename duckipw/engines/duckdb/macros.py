"""The macros in a DuckDB database.

Each fit has a dispatcher: a scalar macro that returns the query for a call. The public macros reach it through an entry
beside the fit's table, which they find by name, so they are the same whichever fits there are.
"""

import re
from collections.abc import Iterator, Mapping, Sequence

import duckdb

from duckipw.compile import arguments, dispatcher
from duckipw.compile.facts import facts_of
from duckipw.compile.fingerprints import CANARY
from duckipw.engines.duckdb.catalog import DATABASE_DIGITS, SCHEMA, SIGNATURE, TableName, dispatcher_name, side_table
from duckipw.quoting import NAME_PART, identifier, literal
from duckipw.spec.calls import ARGUMENTS, COLUMNS, MACROS, Macro, as_texts
from duckipw.spec.dialect import Dialect
from duckipw.spec.model import Model

DIRECTORY = f"{SIGNATURE}s"  # the macro that tells a fitted table's name from a misspelt one
PUBLIC_NAMES = (*(f"ipw_{name}" for name in MACROS), "ipw_fits")
ELSEWHERE = (
    "This duckipw fit is in another database than the macro that was called. Run USE on the database that you "
    "mean, or name the table as 'database.schema.table'."
)


def create_dispatcher(con: duckdb.DuckDBPyConnection, model: Model, table: TableName, dialect: Dialect) -> None:
    database, shadow = _blanks(model)
    own = database + identifier(table.schema, table.name)
    facts = facts_of(model, own, lambda name: database + side_table(model.token, name), dialect)
    query = dispatcher.query_expression(model, {**facts, "shadow_check": shadow})
    name = f"{identifier(table.catalog)}.{side_table(model.token, 'dispatcher')}"
    con.execute(f"CREATE OR REPLACE MACRO {name}({dispatcher.parameters(model)}) AS {query}")
    con.execute(_entry(model, table, _usual_queries(con, model, name)))


def _blanks(model: Model) -> tuple[str, str]:
    """What only a call knows: the name under which the database is attached, and whether a table can hide ours."""
    return f"/* the database of {model.token} */", f"/* the temporary tables of {model.token} */"


def _call_text(model: Model) -> str:
    """A dispatcher's arguments, as the text that passes them on."""
    listed = ", ".join(["kind", *map(identifier, arguments.defaults(model))])
    return arguments.joined(f"list_transform([{listed}], lambda v: {arguments.quoted_text('v')})", ", ")


def _usual_queries(con: duckdb.DuckDBPyConnection, model: Model, name: str) -> dict[str, str]:
    """Those of the calls without arguments. Binding a dispatcher takes a quarter of a call on a small table."""
    if not (model.roles.outcomes and model.request.design == "point") or model.settings:
        return {}
    defaults = arguments.defaults(model)
    calls = [("effect", estimand.lower()) for estimand in ("main", *model.main_estimands)]
    calls += [(kind, defaults["estimand"]) for kind in ("balance", "diagnostics")]
    listed = ", ".join(f"({literal(kind)}, {literal(estimand)})" for kind, estimand in calls)
    found = f"SELECT k, e, {name}(k, estimand := e) FROM (VALUES {listed}) AS calls (k, e) ORDER BY k ASC, e ASC"
    return {
        f"{model.canary} {', '.join(map(literal, [kind, *(defaults | {'estimand': estimand}).values()]))}": query
        for kind, estimand, query in con.execute(found).fetchall()
    }


def _entry(model: Model, table: TableName, usual: Mapping[str, str]) -> str:
    """`home` is the first part of a qualified name, and `known` the identity of the public macro's database."""
    schema = literal(table.schema.replace('"', '""'))
    names_catalog = f"(parts = '3' OR parts = '2' AND lower(home) <> lower({schema}))"
    # A schema named like the database makes a two-part name ambiguous.
    catalog = (
        f"""CASE WHEN {names_catalog} THEN concat('"', home, '".') """
        f"WHEN lower(current_database()) = lower({literal(table.schema)}) "
        """THEN concat('"', replace(current_database(), '"', '""'), '".') ELSE '' END"""
    )
    # Names in a macro resolve where it is called, so another database's macro can land on this one.
    astray = f"NOT {names_catalog} AND NOT contains(known, '{model.token[:DATABASE_DIGITS]}')"
    shadow = f"CASE WHEN {names_catalog} THEN '' ELSE {literal(_shadow_check(table))} END"
    filled = "replace(replace({{}}, '{}', {{}}), '{}', {{}})".format(*_blanks(model))
    passed = "FROM query(" + filled.format(f"{{}}{side_table(model.token, 'dispatcher')}({{}})", "{}", "{}") + ")"
    query = f"format({literal(passed)}, v[1], v[3], {arguments.quoted_text('v[1]')}, {arguments.quoted_text('v[2]')})"
    if usual:
        found = f"{literal(list(usual.values()))}[list_position({literal(list(usual))}, concat({CANARY}, ' ', v[3]))]"
        query = f"coalesce({filled.format(found, 'v[1]', 'v[2]')}, {query})"
    query = f"list_transform([[{catalog}, {shadow}, {_call_text(model)}]], lambda v: {query})[1]"
    listed = dispatcher.parameters(model, home="", parts="3", known="")
    return (
        f"CREATE OR REPLACE MACRO {table.dispatcher(model.request.name)}({listed}) "
        f"AS CASE WHEN {astray} THEN error({literal(ELSEWHERE)}) ELSE {query} END"
    )


def _shadow_check(table: TableName) -> str:
    """Clauses for the guard of a name without its database, which another table may answer to."""
    # A copy of a database has the same macros as its original, so only the statement's text shows whose was called.
    name = f"""'("?{re.escape(table.schema)}"?\\.)?"?{re.escape(table.name)}"?'"""
    called = literal(rf"""(?i)("[^"]+"|\w+)\.(?:"?main"?\.)?"?ipw_\w+"?\s*\(\s*{name}""")
    others = "SELECT lower(database_name) FROM duckdb_databases() WHERE database_name <> current_database()"
    callers = f"""SELECT lower(trim(unnest(regexp_extract_all(current_query(), {called}, 1)), '"'))"""
    refusals = {f"EXISTS ({callers} INTERSECT {others} AND NOT internal)": ELSEWHERE}
    if table.schema == "main":
        temporary = " UNION ALL ".join(
            f"SELECT lower({kind}_name) FROM duckdb_{kind}s() WHERE database_name = 'temp'"
            for kind in ("table", "view")
        )
        refusals[f"lower({literal(table.name)}) IN ({temporary})"] = (
            f"A temporary table or view hides the fitted table {table.name}. Drop it, or name the fitted one as "
            "'database.schema.table'."
        )
    return "".join(f"\n    WHEN {test} THEN error({literal(message)})" for test, message in refusals.items())


def create_directory(catalog: str, fits: Sequence[tuple[str, str | None, str]]) -> str:
    """From each fit's (table, name, token). Without it, a misspelt table would be reported as a missing function."""
    names = literal([dispatcher_name(table, fit).replace('"', '""').lower() for table, fit, _ in fits])
    missing = "concat('There is no fit on ', label, '. ipw_fits() lists the fits, and duckipw.fit makes one.')"
    return (
        f"CREATE OR REPLACE {'TEMP ' * (catalog == 'temp')}MACRO {identifier(catalog, 'main', DIRECTORY)}"
        f"(name, label, text) AS CASE WHEN list_contains({names}, lower(name)) THEN text ELSE error({missing}) END"
    )


def create_public(catalog: str, identity: str) -> Iterator[str]:
    definitions = {name: (*_public(macro, identity), _comment(name, macro)) for name, macro in MACROS.items()}
    definitions["fits"] = (
        "database := NULL",
        f"""SELECT * EXCLUDE (token, model)
        FROM query(concat('FROM ', '"' || replace(database, '"', '""') || '".', '{SCHEMA}.fits'))
        WHERE CASE WHEN database IS NOT NULL OR contains('{identity}', left(token, {DATABASE_DIGITS})) THEN true
            ELSE error({literal(ELSEWHERE)}) END
        ORDER BY schema_name ASC, table_name ASC, fit ASC NULLS FIRST""",
        "Every fit in this database, or in an attached one. Usage: ipw_fits(), ipw_fits(database := 'other').",
    )
    for name, (parameters, body, comment) in definitions.items():
        qualified = identifier(catalog, "main", f"ipw_{name}")
        yield f"CREATE OR REPLACE {'TEMP ' * (catalog == 'temp')}MACRO {qualified}({parameters}) AS TABLE {body}"
        yield f"COMMENT ON MACRO TABLE {qualified} IS {literal(comment)}"


def _public(macro: Macro, identity: str) -> tuple[str, str]:
    """A public macro's parameters and body. Its body must parse to the same tree in every version of DuckDB."""
    defaults = {name: macro.defaults.get(name, ARGUMENTS[name].default) for name in macro.arguments}
    parameters = ", ".join(f"{name} := {_default(value)}" for name, value in defaults.items())
    # p holds the parts of the table's name, with their quotes still doubled.
    unquoted = """lambda s: CASE WHEN s[1] = '"' THEN s[2:-2] ELSE s END"""
    parts = f"list_transform(regexp_extract_all(table_name, {literal(NAME_PART)}), {unquoted})"
    given = as_texts({name: name for name in macro.options})
    given |= {"home": "p[1]", "parts": "len(p)::VARCHAR", "known": f"'{identity}'"}
    given |= {"estimand": literal(macro.estimand)} if macro.estimand else {}
    # A NULL argument drops out, so that the dispatcher's default applies.
    named = f"lambda v, i: {literal(list(given))}[i] || ' := ' || {arguments.quoted_text('v')}"
    values = arguments.joined(f"list_transform([{', '.join(given.values())}], {named})", ", ")
    name = f"""concat('{SIGNATURE}', ' [' || lower(replace(fit::VARCHAR, '"', '""')) || ']', ' of ', p[-1])"""
    schema = arguments.joined("p[:-2]", '"."') + """ || '"."'"""
    call = f"""concat('FROM query("', {schema}, {name}, '"(''{macro.kind}'', ', {values}, '))')"""
    # A name without a schema is in the caller's own database, where the directory can be asked first.
    asked = (
        f"list_transform([{name}, concat(table_name, ' named ' || fit), call], lambda v: {arguments.quoted_text('v')})"
    )
    checked = f"""CASE len(p) WHEN 1 THEN concat('FROM query("{DIRECTORY}"(', {arguments.joined(asked, ", ")}, '))') ELSE call END"""  # noqa: E501
    body = f"FROM query(list_transform([{parts}], lambda p: list_transform([{call}], lambda call: {checked})[1])[1])"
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

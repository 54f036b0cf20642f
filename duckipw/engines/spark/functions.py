"""The table functions of Spark SQL. A schema has one set, which serves all of its fits."""

import hashlib
from collections.abc import Iterator, Sequence

from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession

from duckipw.engines.spark.answers import fingerprint_query, usual_arguments
from duckipw.engines.spark.outline import joined
from duckipw.engines.spark.steps import ROWS
from duckipw.engines.spark.translation import constant, quoted, to_spark
from duckipw.engines.spark.warehouse import Place, StoredFit
from duckipw.errors import StorageError
from duckipw.spec.calls import ARGUMENTS, MACROS, effects

SIGNATURE = "Made by duckipw"  # in the comment of every function of ours
ROUTER = "ipw_stored"
WHOLE_ROWS = ("weights", "influence")  # their columns are the table's, which no fixed schema can hold
SERVED = [macro for macro in effects.MACROS if macro not in WHOLE_ROWS]
NAMES = (ROUTER, "ipw_fits", *(f"ipw_{macro}" for macro in SERVED))
PARAMETER_TYPES = {bool: "BOOLEAN", int: "BIGINT", float: "DOUBLE"}
LISTED = ("method", "estimand", "treatment", "fitted_at")


def check_names(spark: SparkSession, table: Place) -> None:
    for name, description in _described(spark, table).items():
        if SIGNATURE not in description:
            raise StorageError(f"{name} is a function that duckipw did not create, and it needs that name. Rename it.")


def install(spark: SparkSession, table: Place, fits: Sequence[StoredFit]) -> None:
    """Make the functions of the table's schema serve these fits. Those that already do are left alone."""
    described = _described(spark, table)
    if not fits:
        for name in (name for name, description in described.items() if SIGNATURE in description):
            spark.sql(f"DROP {_kind(table)} IF EXISTS {_name(table, name)}")
        return
    for name, head, comment, body in _definitions(spark, table, fits):
        version = f"{SIGNATURE} ({hashlib.sha256((head + body).encode()).hexdigest()[:16]})."
        present = described.get(name, SIGNATURE)
        if SIGNATURE in present and version not in present:
            noted = constant(f"{comment} {version}")
            spark.sql(f"CREATE OR REPLACE {_kind(table)} {_name(table, name)}{head} COMMENT {noted} RETURN {body}")


def _keeps_functions(table: Place) -> bool:
    return table.schema[0] == "spark_catalog"


def _kind(table: Place) -> str:
    return "FUNCTION" if _keeps_functions(table) else "TEMPORARY FUNCTION"


def _name(table: Place, name: str) -> str:
    return quoted(*table.schema[1:], name) if _keeps_functions(table) else name


def _described(spark: SparkSession, table: Place) -> dict[str, str]:
    within = f" IN {quoted(*table.schema)}" if _keeps_functions(table) else ""
    listed = {name.split(".")[-1]: name for (name,) in spark.sql(f"SHOW USER FUNCTIONS{within} LIKE 'ipw_*'").collect()}
    described = {}
    for name in listed.keys() & set(NAMES):
        if _keeps_functions(table) == ("." in listed[name]):
            described[name] = str(spark.sql(f"DESCRIBE FUNCTION EXTENDED {_name(table, name)}").collect())
    return described


def _definitions(spark: SparkSession, table: Place, fits: Sequence[StoredFit]) -> Iterator[tuple[str, str, str, str]]:
    """Each function's name, signature, comment and body."""
    head = "(table_name STRING, call_key STRING) RETURNS TABLE (place BIGINT, text STRING)"
    yield ROUTER, head, "The stored rows of a call, as JSON.", _router(spark, fits)
    columns = ", ".join(f"{name} STRING" for name in ("schema_name", "table_name", "fit", *LISTED))
    head = f"() RETURNS TABLE ({columns}, n_rows BIGINT, registered ARRAY<STRING>)"
    yield "ipw_fits", head, "Every fit in this schema.", f"SELECT * FROM VALUES {', '.join(map(_listing, fits))}"
    for macro in SERVED:
        head, body = _public(table, macro, fits)
        yield f"ipw_{macro}", head, MACROS[macro].help, body


def _listing(fit: StoredFit) -> str:
    record = fit.record
    texts = [fit.table.schema[-1], fit.table.name, *(record[name] for name in LISTED)]
    schema, table, *others = map(constant, texts)
    calls = ", ".join(constant(key) for key, answer in record["answers"].items() if "refusal" not in answer)
    return f"({schema}, {table}, string(NULL), {', '.join(others)}, {record['n_rows']}, array({calls}))"


def _router(spark: SparkSession, fits: Sequence[StoredFit]) -> str:
    """One branch for each fit. The arguments are constants, so Spark's optimiser leaves only one branch."""
    given = "lower(replace(table_name, '`', ''))"
    unknown = "concat('There is no fit on ', table_name, '. ipw_fits() lists the fits, and duckipw.fit makes one.')"
    tests = []
    for fit in fits:
        parts = [*fit.table.schema, fit.table.name]
        tests.append(f"{given} IN ({', '.join(constant('.'.join(parts[k:])) for k in range(len(parts)))})")
    # The first branch also takes the names of no fit, so that there are rows on which to raise the error.
    chosen = [f"({' OR '.join(['false', *tests[1:]])}) IS NOT TRUE", *tests[1:]]
    return " UNION ALL ".join(
        f"SELECT place, text FROM {fit.model.sql} WHERE {branch} AND part = CASE WHEN ({test}) IS NOT TRUE "
        f"THEN raise_error(coalesce({unknown}, 'Name a table.')) ELSE {_part(spark, fit)} END"
        for fit, test, branch in zip(fits, tests, chosen, strict=True)
    )


def _part(spark: SparkSession, fit: StoredFit) -> str:
    """An expression that names the stored rows of a call, or raises the error that it deserves."""
    record, name = fit.record, fit.table.plain
    again = f"duckipw.load(spark, {name!r}).register"
    stale = constant(
        f"The fit on {name} is stale: its rows, an outcome or a fitted column changed. If only outcomes did, run "
        f"{again}(); otherwise run duckipw.fit again to refit."
    )
    unknown = constant(
        f"This call is not registered with the fit on {name}. In Python, run {again}(macro, ...) with the same "
        "arguments: "
    )
    scan = to_spark(joined([], fingerprint_query(record["watched"])), {ROWS.name: fit.table.sql})
    try:
        spark.sql(scan)
    except AnalysisException:  # it has lost a column, which must not spoil the other fits' calls
        return f"raise_error({stale})"
    key = "call_key"
    for usual in usual_arguments(record):
        key = f"replace({key}, {constant(f';{usual};')}, ';')"
    parts, refusals = "", ""
    for text, answer in record["answers"].items():
        if "refusal" in answer:
            refusals += f" WHEN {constant(text)} THEN {constant(answer['refusal'])}"
        else:
            parts += f" WHEN {constant(text)} THEN '{answer['part']}'"
    refusal = f"CASE {key} WHEN '' THEN ''{refusals} ELSE concat({unknown}, {key}) END"
    part = f"CASE {key} WHEN '' THEN ''{parts} END"
    return (
        f"CASE WHEN {part} IS NULL THEN raise_error({refusal}) "
        f"WHEN ({scan}) = {constant(record['fingerprint'])} THEN {part} ELSE raise_error({stale}) END"
    )


def _public(table: Place, macro: str, fits: Sequence[StoredFit]) -> tuple[str, str]:
    columns: dict[str, str] = {}
    for fit in fits:
        for answer in fit.record["answers"].values():
            if "columns" in answer and MACROS[answer["macro"]].kind == MACROS[macro].kind:
                columns |= answer["columns"]
    schema = ", ".join(f"{quoted(name)} {kind}" for name, kind in (columns or {"estimand": "string"}).items())
    names = MACROS[macro].options
    types = [PARAMETER_TYPES.get(type(ARGUMENTS[name].default), "STRING") for name in names]
    parameters = "".join(f", {quoted(name)} {kind} DEFAULT NULL" for name, kind in zip(names, types, strict=True))
    key = ", ".join([f"'{macro};'", *(f"'{name}=' || lower(string({quoted(name)})) || ';'" for name in names)])
    stored = f"{_name(table, ROUTER)}(table_name, concat_ws('', {key}))"
    body = f"SELECT parsed.* FROM (SELECT place, from_json(text, {constant(schema)}) AS parsed FROM {stored})"
    return f"(table_name STRING{parameters}) RETURNS TABLE ({schema})", f"{body} ORDER BY place"

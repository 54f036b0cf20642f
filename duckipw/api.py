"""fit, load and drop."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

from duckipw.credentials import concealed
from duckipw.engines.base import Progress
from duckipw.engines.duckdb import finding
from duckipw.engines.duckdb.connections import connected
from duckipw.engines.duckdb.results import DuckFit
from duckipw.errors import InputError
from duckipw.results import Fit

Names = str | Sequence[str] | None


def fit(
    database: Any,
    table: str | None = None,
    *,
    treatment: str,
    covariates: Names = (),
    outcome: Names = None,
    baseline: Names = None,
    treated: Any = None,
    control: Any = None,
    categorical: Names = None,
    key: Names = None,
    cluster: Names = None,
    sample_weight: str | None = None,
    frequency: str | None = None,
    by: Names = None,
    method: Any = None,
    estimand: str | None = None,
    score: str | None = None,
    trim: tuple[float, float] | None = None,
    clip: tuple[float, float] | None = None,
    cap: float | None = None,
    outcome_model: Any = None,
    missing_outcome: str | None = None,
    in_trial: str | None = None,
    design: str = "point",
    unit: str | None = None,
    time: str | None = None,
    comparison: str | None = None,
    base_period: str | None = None,
    anticipation: int | None = None,
    horizon: int | None = None,
    moments: int | None = None,
    seed: int = 0,
    name: str | None = None,
    into: str | None = None,
    where: str | None = None,
    write_scores: bool | None = None,
    progress: Progress | None = None,
) -> Fit:
    """Fit the propensity model, write `ipw_score`, store the model and install the macros, in one transaction.

    Args:
        database: a DuckDB connection, the path of a database file, or a SparkSession. Without `table`, the rows
            themselves: a pandas, Polars or Arrow frame, a DuckDB relation or a data file. That fit lives in memory.
        table: a table or a view as SQL would name it, a SELECT, or a Parquet file or pattern.
        treatment: the column that says which arm a row is in.
        covariates: columns, SQL expressions, `spline(x)` or `interact(a, b)`.
        outcome: the macros' default outcomes.
        baseline: each outcome's value before the treatment, for a difference in differences.
        treated: the treated value; needed unless the column is boolean or 0/1.
        control: the reference arm; giving it allows three arms or more.
        categorical: numeric covariates to treat as categories.
        key: the columns that identify a row, within its group.
        cluster: the independent unit, where it is larger than a row.
        sample_weight: probability weights.
        frequency: a column of counts: a row stands for that many identical rows.
        by: fit one model for each value of these columns.
        method: 'logit' (the default), 'auto', 'probit', 'entropy', 'cbps', 'ipt', 'boosting' or a scikit-learn
            classifier. 'auto' finds curves, products and targeting rules itself; it needs `outcome`, and serves one
            estimand. A dose takes 'entropy', which is then the default, or 'normal'.
        estimand: what a balancing method balances for; otherwise the macros' default.
        score: a column of scores to use instead of fitting.
        trim: leave out rows with scores outside (low, high), and refit.
        clip: clamp scores to (low, high).
        cap: cap the weights at this quantile.
        outcome_model: 'linear', 'logit', 'boosting' or a scikit-learn estimator, for `estimator := 'aipw'`.
        missing_outcome: the macros' default for NULL outcomes: 'zero', 'drop', or 'weight' for censoring weights.
        in_trial: a boolean column. The rows where it is false need only covariates, and `ate` is the effect on them.
        design: 'point' for one row for each unit; the manual describes the others.
        unit, time: the columns that say whose row it is and for which period, in a design that follows units.
        comparison: a roll-out's controls: 'not_yet_treated' (the default) or 'never_treated'.
        base_period: what a roll-out's earlier periods are compared with: 'universal' (the default), the last one
            before the treatment, or 'varying', the one just before each.
        anticipation: in how many periods before its start a roll-out may already have an effect; 0 unless given.
        horizon: in a sequence, compare the treatments of only this many last periods; default: all.
        moments: for a dose, keep the means of powers up to this, and make the covariates uncorrelated with the dose, as
            WeightIt's d.moments does. By default it is 2, and they are made uncorrelated with its spline too.
        seed: for the folds of learned models.
        name: keep this fit beside the table's others.
        into: copy the rows to this new table, and fit that. With `write_scores=False`, it names a view.
        where: a SQL condition: fit only these rows.
        write_scores: False leaves the table as it is, and computes scores from the coefficients. That is the default
            for anything but a DuckDB table.
        progress: called with the stage, the rows done and the rows in all (0 if unknown).
    """
    given = {k: v for k, v in locals().items() if k not in ("database", "table", "progress")}
    # Here, so that reading a fit does not wait for NumPy and Arrow.
    from duckipw.engines.duckdb import store
    from duckipw.spec.request import make_request

    request = make_request(**given)
    progress = progress or (lambda *_: None)
    if table is None:
        from duckipw import memory

        with concealed(database if isinstance(database, str) else ""):
            return memory.fit(database, request, progress)
    with concealed(source := table_name(table)):
        if spark := spark_engine(database):
            return spark.fit(database, source, request, progress)
        with connected(database) as con:
            return DuckFit(database, store.fit_table(con, source, request, progress))


def load(database: Any, table: str, name: str | None = None) -> Fit:
    """A stored fit."""
    if spark := spark_engine(database):
        return spark.load(database, table_name(table), name)
    with connected(database, writing=False) as con:
        return DuckFit(database, finding.find_fit(con, table_name(table), name))


def drop(database: Any, table: str, name: str | None = None) -> None:
    """Remove the named fit, or else all of the table's fits, with all that they added and that can be made again."""
    from duckipw.engines.duckdb import store

    if spark := spark_engine(database):
        spark.drop(database, table_name(table), name)
        return
    with connected(database) as con:
        store.drop_fits(con, table_name(table), name)


def spark_engine(database: Any) -> Any:
    """The Spark engine if `database` is a SparkSession, told without importing pyspark."""
    return import_module("duckipw.engines.spark") if type(database).__module__.startswith("pyspark.") else None


def table_name(table: Any) -> str:
    if not (isinstance(table, str) or hasattr(table, "__fspath__")):
        raise InputError(
            f"table must be a name, as text; got {type(table).__name__}. To fit a data frame, pass it alone."
        )
    return str(table)

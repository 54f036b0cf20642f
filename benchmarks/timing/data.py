"""Seeded campaign tables with a confounded treatment whose logistic model is right."""

from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa

import duckipw
from timing.task import TABLE, Data

EFFECT = 2.0
CHUNK_CELLS = 10_000_000
REGIONS = 10
ROWS_PER_CUSTOMER = 5
OTHER_TABLES_ROWS = 1_000

# Four campaigns in a year, each sent to about a third of the customers.
EVENTS = """
CREATE TABLE orders AS
SELECT (hash(i) % {units})::INTEGER AS id, TIMESTAMP '2024-01-01' + to_seconds(i * 31536000 // {events}) AS placed,
    (hash(i + {events}) % 10000) / 100 AS amount
FROM range({events}) AS r(i);
CREATE TABLE sends AS
SELECT id::INTEGER AS id, month AS mailing, make_timestamp(2024, month, 1, 9, 0, 0) AS sent_at
FROM range({units}) AS u(id), range(5, 12, 2) AS m(month)
WHERE hash(id * 12 + month) % 3 = 0"""


def generate(data: Data, path: Path) -> None:
    with duckdb.connect(path if data.format == "duckdb" else ":memory:") as con:
        if data.tv:
            renamed = "* RENAME (cm_dummy AS arm, gamedummy AS revenue)"
            con.execute(f"CREATE TABLE {TABLE} AS SELECT {renamed} FROM read_csv(?, sample_size = -1)", [str(data.tv)])
            return
        if data.design == "events":
            con.execute(EVENTS.format(events=data.rows, units=data.rows // 100))
            return
        # A sorted table is sorted on the way in, so that the file holds no dead blocks.
        staged = "TEMP TABLE staged" if data.ordered else f"TABLE {TABLE}"
        size = CHUNK_CELLS // data.width
        for start in range(0, data.rows, size):
            chunk = con.from_arrow(_chunk(data, np.arange(start, min(start + size, data.rows))))
            if start:
                chunk.insert_into(staged.split()[-1])
            else:
                chunk.query("chunk", f"CREATE {staged} AS FROM chunk")
        if data.ordered:
            con.execute(f"CREATE TABLE {TABLE} AS FROM staged ORDER BY arm, {data.numeric[0]}")
        if data.format != "duckdb":
            con.execute(f"COPY {TABLE} TO ? (FORMAT {data.format})", [str(path)])


def add_fits(data: Data, path: Path) -> None:
    with duckdb.connect(path) as con:
        duckipw.fit(con, TABLE, write_scores=True, **data.roles)
        for k in range(1, data.fits):
            con.execute(
                f"CREATE TABLE other_{k} AS SELECT * EXCLUDE (ipw_score) FROM {TABLE} LIMIT {OTHER_TABLES_ROWS}"
            )
            duckipw.fit(con, f"other_{k}", write_scores=True, **data.roles)


def _chunk(data: Data, ids: np.ndarray) -> pa.Table:
    rng, n = np.random.default_rng(ids[0]), len(ids)
    columns, pull, baseline = {}, np.zeros(n), np.full(n, 20.0)
    repeats = data.periods if data.design == "rollout" else 1
    for k, name in enumerate(data.numeric):
        drawn = _covariate(name.split("_")[0], rng, n // repeats)
        columns[name], standardised = (values.repeat(repeats) for values in drawn)
        pull += standardised * np.cos(k) / np.sqrt(data.width)
        baseline += standardised * (1 + np.cos(k)) * 2 / np.sqrt(data.width)
    if data.levels:
        store = rng.integers(data.levels, size=n)
        columns["store"] = _labels("store", data.levels).take(store)
        pull += 0.3 * np.sin(store)
        baseline += np.sin(store)
    group = ids * data.groups // data.rows
    utilities = [np.zeros(n), *(data.log_odds + 0.3 * np.sin(group) + pull / a for a in range(1, data.arms))]
    arm = np.argmax(utilities + rng.gumbel(size=(data.arms, n)), axis=0)
    if data.trial_share:
        columns["tested"] = rng.logistic(size=n) < np.log(data.trial_share / (1 - data.trial_share)) + pull
        arm = rng.integers(2, size=n)
    if data.time_step:
        lasts, watched = rng.exponential(300 * np.exp(0.3 * arm - pull / 2)), rng.uniform(30, 730, n)
        columns["days"] = np.ceil(np.minimum(lasts, watched) / data.time_step) * data.time_step
        columns["churned"] = lasts <= watched
    if data.periods > 1:
        columns["unit"], columns["period"] = unit, period = ids // data.periods, ids % data.periods + 1
    if data.design == "rollout":  # in periods 4, 6 and 8, or never
        columns["start"] = start = arm[::repeats].repeat(repeats) * (4 + 2 * (unit % 3))
        arm, baseline = (start > 0) & (period >= start), baseline + pull * period / 2
    if data.design == "dose":
        arm = 0.4 * pull + rng.standard_normal(n)
    for name in data.outcome_names:
        columns[name] = np.round(baseline + EFFECT * arm + 4 * rng.standard_normal(n), 2)
    return pa.table(
        {
            "id": ids,
            "wave": group.astype(np.int32),
            "customer": rng.integers(data.rows // ROWS_PER_CUSTOMER, size=n),
            "region": _labels("region", REGIONS).take(rng.integers(REGIONS, size=n)),
            "survey_weight": np.round(rng.uniform(0.5, 3, n), 2),
            "orders": rng.integers(1, 6, n, dtype=np.int32),
            "arm": arm if data.design == "dose" else arm.astype(np.int32),
            **columns,
        }
    )


def _covariate(kind: str, rng: np.random.Generator, n: int) -> tuple[np.ndarray, np.ndarray]:
    """The values, and the same with a mean near 0 and a spread near 1."""
    if kind == "index":
        index = rng.standard_normal(n)
        return 100 + 15 * index, index
    if kind == "spend":
        spend = np.round(rng.lognormal(4, 0.4, n), 2)
        return spend, (spend - 59) / 25
    if kind == "visits":
        visits = rng.poisson(4, n).astype(np.int32)
        return visits, (visits - 4) / 2
    flag = rng.random(n) < 0.3
    return flag, (flag - 0.3) / 0.46


def _labels(stem: str, count: int) -> pa.Array:
    return pa.array([f"{stem} {k:04d}" for k in range(count)])

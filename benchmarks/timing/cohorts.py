"""A cohort's query by hand, and the figures on which it must agree with duckipw's."""

from collections.abc import Callable

import duckdb

from timing.task import TABLE, Numbers, Task

# The least that an analyst would write: no checks, no counts, and nothing on other campaigns.
BY_HAND = f"""
CREATE TABLE {TABLE} AS
WITH starts AS (SELECT mailing, min(sent_at) AS start FROM sends GROUP BY mailing),
customers AS (SELECT id, min(placed) AS since FROM orders GROUP BY id),
activity AS (
    SELECT id, mailing, max(placed) FILTER (placed < start) AS latest,
        sum(amount) FILTER (placed >= start - INTERVAL 30 DAY AND placed < start) AS amount_30d,
        count(*) FILTER (placed >= start - INTERVAL 30 DAY AND placed < start) AS events_30d,
        sum(amount) FILTER (placed < start) AS amount_90d,
        count(*) FILTER (placed < start) AS events_90d,
        sum(amount) FILTER (placed >= start - INTERVAL 28 DAY AND placed < start) AS amount_before,
        count(*) FILTER (placed >= start - INTERVAL 28 DAY AND placed < start) AS events_before,
        sum(amount) FILTER (placed >= start) AS amount_after,
        count(*) FILTER (placed >= start) AS events_after
    FROM orders JOIN starts ON placed >= start - INTERVAL 90 DAY AND placed < start + INTERVAL 28 DAY
    GROUP BY id, mailing
)
SELECT id, mailing, sent_at IS NOT NULL AS treated, epoch(start - since) / 86400 AS tenure,
    epoch(start - latest) / 86400 AS recency, coalesce(COLUMNS('^(amount|events)_'), 0)
FROM customers JOIN starts ON since < start
LEFT JOIN activity USING (id, mailing) LEFT JOIN sends USING (id, mailing)"""
COMPARED = ["treated", "tenure", "recency"]
COMPARED += [f"{what}_{when}" for what in ("amount", "events") for when in ("30d", "90d", "before", "after")]


def built(task: Task, build: Callable[[duckdb.DuckDBPyConnection], object]) -> Numbers:
    """Each column's sum, with weights that would show a value on the wrong row."""
    sums = ", ".join(f"sum({name}::DOUBLE * (hash(id::BIGINT, mailing::BIGINT) % 101 - 50e0))" for name in COMPARED)
    with duckdb.connect(task.database, config={"memory_limit": "1GB"}) as con:
        build(con)
        with task.clock.scaled(0):
            return dict(zip(COMPARED, con.sql(f"SELECT {sums} FROM {TABLE}").fetchall()[0], strict=True))


def by_hand(task: Task) -> Numbers:
    return built(task, lambda con: con.execute(BY_HAND))

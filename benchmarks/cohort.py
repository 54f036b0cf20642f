"""Time duckipw.cohort against a query written by hand for the same rows, and compare their figures.

python benchmarks/cohort.py scratch.duckdb --events 100000000
"""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import duckdb

import duckipw

# Four campaigns in a year, each sent to about a third of the customers.
DATA = """
CREATE TABLE orders AS
SELECT (hash(i) % {units})::INTEGER AS id, TIMESTAMP '2024-01-01' + to_seconds(i * 31536000 // {events}) AS placed,
    (hash(i + {events}) % 10000) / 100 AS amount
FROM range({events}) AS r(i);
CREATE TABLE sends AS
SELECT id::INTEGER AS id, month AS mailing, make_timestamp(2024, month, 1, 9, 0, 0) AS sent_at
FROM range({units}) AS u(id), range(5, 12, 2) AS m(month)
WHERE hash(id * 12 + month) % 3 = 0"""

# The least that an analyst would write: no checks, no counts, and nothing on other campaigns.
BY_HAND = """
CREATE OR REPLACE TABLE by_hand AS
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


def work(task: str, args: argparse.Namespace) -> tuple[float, float]:
    with duckdb.connect(args.database, config={"memory_limit": args.memory_limit, "threads": args.threads}) as con:
        con.execute("SET enable_progress_bar = false")
        wall, cpu = time.perf_counter(), time.process_time()
        if task == "duckipw":
            tables = {"events": "orders", "exposures": "sends", "campaign": "mailing", "sent": "sent_at"}
            duckipw.cohort(con, "ours", unit="id", time="placed", value="amount", horizon=28, **tables)
        else:
            con.execute(BY_HAND if task == "by hand" else DATA.format(events=args.events, units=args.events // 100))
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{task}: {wall:.1f} s, {cpu:.1f} CPU s, {peak:,.0f} MB", flush=True)
    return wall, cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("database", type=Path, help="a new file")
    parser.add_argument("--events", type=int, default=100_000_000)
    parser.add_argument("--memory-limit", default="1GB")
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    if args.database.exists():
        parser.error(f"{args.database} exists already")
    times = {}
    for task in ("data", "by hand", "duckipw"):
        with ProcessPoolExecutor(1) as process:  # its own, for its peak of memory
            times[task] = process.submit(work, task, args).result()
    wall, cpu = (ours / theirs for ours, theirs in zip(times["duckipw"], times["by hand"], strict=True))
    print(f"duckipw takes {wall:.2f} times the time of the query by hand, and {cpu:.2f} times its CPU time.")
    with duckdb.connect(args.database) as con:
        columns = con.table("by_hand").columns[2:]
        same = " AND ".join(
            f"coalesce(abs(a.{c}::DOUBLE - b.{c}::DOUBLE) < 1e-6, a.{c} IS NOT DISTINCT FROM b.{c})" for c in columns
        )
        joined = "by_hand AS a FULL JOIN ours AS b USING (id, mailing)"
        print(con.sql(f"SELECT count(*) AS n_rows, count(*) FILTER (NOT ({same})) AS n_differing FROM {joined}"))


if __name__ == "__main__":
    main()

from datetime import UTC, date, datetime, timedelta

import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import duckipw
from duckipw import InputError, cli, jobs

START, DAY = datetime(2024, 3, 10, 9), timedelta(days=1)
USUAL = {
    "events": "orders",
    "exposures": "sends",
    "unit": "id",
    "time": "placed",
    "value": "amount",
    "campaign": "mailing",
    "sent": "sent_at",
    "lookback": [3, 10],
    "horizon": 5,
}
WHOLE = {"observed_from": "2024-01-01", "observed_until": "2024-06-01"}


def shop(orders, sends=((1, "a", START),), placed="TIMESTAMP", sent="TIMESTAMP", con=None):
    con = con or duckdb.connect(config={"threads": 1})
    con.execute(f"CREATE OR REPLACE TABLE orders (id INTEGER, placed {placed}, amount DOUBLE)")
    con.execute(f"CREATE OR REPLACE TABLE sends (id INTEGER, mailing VARCHAR, sent_at {sent})")
    for table, rows in (("orders", orders), ("sends", sends)):
        con.execute(f"INSERT INTO {table} VALUES {', '.join(['(?, ?, ?)'] * len(rows))}", sum(map(list, rows), []))
    return con


def built(con, **arguments):
    cohort = duckipw.cohort(con, "c", **USUAL | WHOLE | arguments)
    rows = con.sql("SELECT * EXCLUDE (start) FROM c").to_arrow_table().to_pylist()
    return cohort, {(row["id"], row["mailing"]): row for row in rows}


def regulars(n=3):
    return [(unit, START - 2 * DAY + timedelta(hours=unit), 10.0) for unit in range(1, n + 1)]


def orders_at(hours):
    times = st.builds(lambda h, tick: START + timedelta(hours=h, microseconds=tick), hours, st.sampled_from([0, 1]))
    return st.lists(st.tuples(st.integers(1, 5), times, st.integers(-5, 50).map(float)), max_size=15)


PAST = orders_at(st.integers(-300, -1) | st.sampled_from([-240, -120, -72]))
FUTURE = orders_at(st.integers(0, 200) | st.sampled_from([0, 120]))
CLOCKS = st.sampled_from(["TIMESTAMP", "TIMESTAMPTZ", "DATE"])


@settings(max_examples=10, deadline=None, derandomize=True, database=None)
@given(PAST, FUTURE, FUTURE, CLOCKS, CLOCKS, st.sampled_from([0, 2]))
def test_no_event_from_the_start_on_changes_a_covariate(past, future, other_future, placed, sent, gap):
    con = duckdb.connect(config={"threads": 1})
    con.execute("SET TimeZone = 'America/Chicago'")  # whose clocks go forward on the start's day
    seen = []
    for later in (future, other_future):
        shop([(1, START - 20 * DAY, 1.0), *past, *later], placed=placed, sent=sent, con=con)
        cohort, rows = built(con, timezone="America/Chicago", gap=gap)
        seen.append({key: [row[name] for name in cohort.covariates + cohort.before] for key, row in rows.items()})
    assert seen[0] == seen[1]


@settings(max_examples=10, deadline=None, derandomize=True, database=None)
@given(PAST, FUTURE, st.sampled_from([0, 2]))
def test_the_figures_are_those_of_a_plain_loop(past, future, gap):
    orders = [(1, START - 20 * DAY, 1.0), *past, *future]
    _, rows = built(shop(orders, [(1, "a", START), (2, "b", START + 2 * DAY)]), gap=gap)
    expected = {}
    for name, start, treated in (("a", START, 1), ("b", START + 2 * DAY, 2)):
        cutoff = start - gap * DAY
        spans = {"3d": (cutoff - 3 * DAY, cutoff), "10d": (cutoff - 10 * DAY, cutoff)}
        spans |= {"before": (start - 5 * DAY, start), "after": (start, start + 5 * DAY)}
        for unit in {unit for unit, time, _ in orders if time < cutoff}:
            own = [(time, amount) for who, time, amount in orders if who == unit]
            ages = [(cutoff - time) / DAY for time, _ in own if time < cutoff]
            row = {"treated": unit == treated, "tenure": max(ages), "recency": min(ages) if min(ages) <= 10 else None}
            for window, (opens, closes) in spans.items():
                amounts = [amount for time, amount in own if opens <= time < closes]
                row |= {f"events_{window}": len(amounts), f"amount_{window}": sum(amounts)}
            expected[unit, name] = row | {"any_after": int(row["events_after"] > 0)}
    assert rows.keys() == expected.keys()
    for key, row in expected.items():
        assert {name: rows[key][name] for name in row} == pytest.approx(row)


def test_those_who_cannot_be_measured_are_counted_and_get_no_row():
    orders = [*regulars(), (1, START - 11 * DAY, 1.0), (4, START + DAY, 5.0), (1, START + 6 * DAY, 1.0)]
    orders.append((2, datetime(2999, 1, 1), 1.0))
    sends = [(1, "a", START), (1, "a", START + 3 * DAY), (4, "a", START), (9, "a", START)]
    sends += [(2, "open", START + 4 * DAY), (1, "old", START - 5 * DAY)]
    cohort, rows = built(shop(orders, sends), observed_from=None, observed_until=None)
    assert set(rows) == {(1, "a"), (2, "a"), (3, "a")}
    found = {row["campaign"]: {k: v for k, v in row.items() if isinstance(v, int) and v} for row in cohort.counts}
    assert found == {
        "old": {"not_yet_customer": 4, "short_history": 1, "treated_left_out": 1},
        "a": {"n_treated": 1, "n_control": 2, "not_yet_customer": 2, "treated_left_out": 2, "repeated_sends": 1},
        "open": {"not_yet_customer": 1, "horizon_open": 4, "treated_left_out": 1},
    }


def test_units_say_who_was_a_customer_and_campaigns_when_each_began():
    con = shop(regulars(2) * 2, [(1, "a", None), (7, "a", None)])
    con.execute("CREATE TABLE plan AS SELECT 'a' AS mailing, ? AS begins UNION SELECT 'unsent', ?", [START, START])
    con.execute(
        """CREATE TABLE people AS FROM (VALUES (1, DATE '2024-03-01', 'n'), (3, DATE '2024-03-08', 's'),
        (4, DATE '2024-03-10', 's')) AS t(id, joined, "the ""zone'")"""
    )
    tables = {"units": "people", "since": "joined", "campaigns": "plan", "start": "begins", "sent": None}
    tables["exposures"] = "FROM sends"  # which is also the name of one of the query's steps
    cohort, rows = built(con, attributes="the \"zone'", basket="placed", **tables)
    assert [(r["id"], r["the \"zone'"], r["tenure"], r["events_3d"], r["amount_3d"]) for r in rows.values()] == [
        (1, "n", 9, 1, 20),
        (3, "s", 2, 0, 0),
    ]
    assert [(r["not_yet_customer"], r["unknown_units"], r["never_sent"]) for r in cohort.counts] == [
        (1, 1, 0),
        (1, 0, 2),
    ]
    assert con.execute(cohort.sql).fetchall() == con.execute("FROM c").fetchall()


def test_other_campaigns_count_only_if_they_came_first():
    sends = [(1, "a", START), (1, "old", START - 7 * DAY), (2, "running", START - DAY), (3, "next", START + DAY)]
    con = shop(regulars(4), [*sends, (4, "twin", START)])
    cohort, rows = built(con, only="a")
    kinds = ("past_campaigns", "running_campaigns", "later_campaigns")
    assert [[row[kind] for kind in kinds] for row in rows.values()] == [[1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 1, 0]]
    assert "later_campaigns" not in cohort.covariates
    assert set(built(con, only="a", overlap="exclude")[1]) == {(1, "a"), (3, "a")}


@pytest.mark.parametrize("session", ["UTC", "Asia/Tokyo"])
def test_days_are_those_of_the_named_zone(session):
    # In Chicago, 10 March 2024 begins at 06:00 UTC and has 23 hours.
    times = [(10, 5, 59), (10, 6, 0), (11, 4, 59), (11, 5, 0)]
    orders = [(1, datetime(2024, 3, *time, tzinfo=UTC), 10.0**k) for k, time in enumerate(times)]
    con = shop(orders, [(1, "a", date(2024, 3, 10))], "TIMESTAMPTZ", "DATE")
    con.execute(f"SET TimeZone = '{session}'")
    row = built(con, timezone="America/Chicago", horizon=1)[1][1, "a"]
    assert (row["amount_3d"], row["amount_after"]) == (1, 110)


def test_a_start_in_the_hour_that_comes_twice_keeps_its_instant():
    start = datetime(2023, 11, 5, 6, 30, tzinfo=UTC)
    con = shop([(1, start - DAY, 1.0), (1, start, 10.0)], [(1, "a", start)], "TIMESTAMPTZ", "TIMESTAMPTZ")
    row = built(con, timezone="America/Chicago", observed_from="2023-01-01")[1][1, "a"]
    assert (row["amount_3d"], row["amount_after"]) == (1, 10)


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        ("UPDATE orders SET amount = NULL WHERE id = 1", {}, "1 of the events lack"),
        ("UPDATE orders SET placed = 'infinity'", {}, "3 of the events lack"),
        ("INSERT INTO sends VALUES (1, 'a', NULL)", {}, "1 of the exposures lack"),
        ("INSERT INTO sends VALUES (2, 'a', '2024-03-12 10:00')", {}, "send_days=3"),
        ("UPDATE orders SET placed = placed::DATE", {}, "all midnight"),
        ("ALTER TABLE orders ALTER placed TYPE TIMESTAMPTZ", {}, "Pass timezone"),
        ("ALTER TABLE orders ALTER placed TYPE VARCHAR", {}, "must be a date"),
        ("ALTER TABLE orders ALTER id TYPE VARCHAR", {}, "Cast it to one type"),
        ("DELETE FROM sends", {}, "exposures has no rows"),
        ("CREATE TABLE p AS FROM orders UNION ALL FROM orders", {"units": "p"}, "3 of the rows of units repeat"),
        (
            "CREATE TABLE p AS SELECT 'a' AS mailing, DATE '2024-03-11' AS s",
            {"campaigns": "p", "start": "s"},
            "before its",
        ),
        (
            "CREATE TABLE p AS SELECT 'b' AS mailing, DATE '2024-03-11' AS s",
            {"campaigns": "p", "start": "s"},
            "no start",
        ),
        ("", {"only": "b'"}, "no such campaign"),
        ("", {"timezone": "Europe/Pariss"}, "Europe/Paris'"),
        ("", {"value": "amont"}, "Did you mean 'amount'"),
        ("", {"value": "events"}, "two columns"),
        ("", {"horizon": 1.5}, "whole number of days"),
        ("", {"observed_until": None}, "no rows.*end before the horizon"),
    ],
)
def test_bad_input_is_refused_and_leaves_nothing(change, arguments, message):
    con = shop(regulars())
    con.execute(change or "SELECT 1")
    with pytest.raises(InputError, match=message):
        built(con, **arguments)
    assert {name for (name,) in con.execute("SHOW TABLES").fetchall()} <= {"orders", "sends", "p"}


@pytest.mark.parametrize(
    "change",
    [
        "CREATE OR REPLACE TABLE c AS FROM c",
        "UPDATE c SET amount_after = 1 WHERE id = 2",
        "DELETE FROM c WHERE id = 2",
        "ALTER TABLE c ADD COLUMN mine INTEGER",
        "COMMENT ON COLUMN c.id IS 'mine'",
        "CREATE INDEX mine ON c (id)",
    ],
)
def test_a_table_that_is_not_as_it_was_made_is_kept(change):
    con = shop(regulars())
    built(con)
    before = con.execute(f"{change}; FROM c").fetchall()
    with pytest.raises(InputError, match="Drop it, or choose another name"):
        built(con, horizon=6)
    assert con.execute("FROM c").fetchall() == before


@pytest.fixture
def warehouse(tmp_path):
    """Those who spend more are mailed more, and a mailing adds one order of 20."""
    with duckdb.connect(tmp_path / "shop.duckdb") as con:
        con.execute(
            """CREATE TABLE sends AS SELECT id, mailing, sent_at FROM range(600) AS u(id),
                (VALUES ('a', DATE '2024-03-01'), ('b', DATE '2024-04-01')) AS m(mailing, sent_at)
                WHERE hash(id || mailing) % 100 < 20 + 5 * (id % 10);
            CREATE TABLE orders AS SELECT id, DATE '2024-02-01' + day::INTEGER AS placed, 10.1 + id % 10 AS amount
                FROM range(600) AS u(id), range(90) AS d(day) WHERE hash(id || '/' || day) % 10 < 7
                UNION ALL SELECT id, sent_at + 1, 20 FROM sends"""
        )
    return tmp_path / "shop.duckdb"


def test_a_fit_of_the_cohort_finds_the_effect_and_outlives_a_rebuild(warehouse):
    cohort = duckipw.cohort(warehouse, "c", **USUAL)
    fit = cohort.fit(outcome="amount_after")
    assert not duckipw.cohort(warehouse, "c", **USUAL).written
    (row,) = fit.rows("att", across_groups=True)
    assert row["ci_low"] < 20 < row["ci_high"] < row["naive_difference"]


def test_the_command_line_and_the_job_file_build_the_same_table(warehouse, capsys):
    flags = [f"--{name}={str(value).strip('[]')}" for name, value in USUAL.items()]
    assert not cli.main(["cohort", str(warehouse), *flags, "--sql"])
    assert capsys.readouterr().out.startswith("WITH")
    assert not cli.main(["cohort", str(warehouse), *flags, "--into", "c", "--format", "csv"])
    printed = capsys.readouterr()
    assert "not_yet_customer" in printed.out and "--cluster id" in printed.err
    job = warehouse.with_name("job.toml")
    section = "\n".join(f"{name} = {value!r}" for name, value in USUAL.items())
    fit = "table = 'c'\ntreatment = 'treated'\ncovariates = ['amount_10d']"
    job.write_text(f"database = 'shop.duckdb'\n[[cohort]]\ninto = 'c'\n{section}\n[[fit]]\n{fit}")
    assert [step.refitted for step in jobs.run(job)] == [False, True]
    assert [step.refitted for step in jobs.run(job)] == [False, False]
    with duckdb.connect(warehouse) as con:
        con.execute("DELETE FROM orders WHERE id = 7")
    assert [step.refitted for step in jobs.run(job)] == [True, True]

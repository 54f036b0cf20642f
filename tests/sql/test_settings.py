"""No setting of DuckDB's changes an answer, whether the reader has it or the fit."""

import duckdb
import oracle
import pandas as pd
import pytest
from support import campaign, fit, flat, one

import duckipw
from duckipw.spec.calls import MACROS, effects

pytestmark = pytest.mark.slow

# Every setting in duckdb_settings() that bears on what a query means or returns, at a value that is not its default.
SETTINGS = {
    "default_order": "desc",
    "default_null_order": "nulls_first",
    "integer_division": True,
    "default_collation": "nocase.noaccent",
    "ieee_floating_point_ops": False,
    "TimeZone": "Asia/Kathmandu",
    "Calendar": "japanese",
    "preserve_identifier_case": False,
    "preserve_insertion_order": False,
    "scalar_subquery_error_on_multiple_rows": False,
    "old_implicit_casting": True,
    "lambda_syntax": "DISABLE_SINGLE_ARROW",
    "order_by_non_integer_literal": True,
    "disable_timestamptz_casts": True,
    "errors_as_json": True,
    "arrow_large_buffer_size": True,
    "arrow_lossless_conversion": True,
    "arrow_output_version": "1.4",
    "arrow_output_list_view": True,
    "explain_output": "all",
    "threads": 3,
}
# Names that differ only in case or accent, whole numbers to divide, NULLs to sort, and a group that cannot be fitted.
DESIGN = {
    "treatment": "offer",
    "treated": "mail",
    "covariates": ["x", "flag", "Region", "seen", "visits"],
    "outcome": ["y", "bought"],
    "by": "shop",
    "cluster": "home",
}
# Given to every macro that takes the argument, so that a new macro needs an entry only for an argument of its own.
VALUES = {"cost": 0.5, "duration": "before", "event": "bought", "rule_sql": "x > 0", "rank_sql": "visits", "bins": 3}
NEEDED = {"placebo": {"outcome": "before"}, "heterogeneity": {"segment": "tier"}}
CALLS = [
    (name, {key: VALUES[key] for key in macro.arguments if key in VALUES} | NEEDED.get(name, {}))
    for name, macro in MACROS.items()
] + [
    ("att", {"outcome": "y > 6", "segment": "x", "segment_bins": 2, "cap_outcome": 0.9}),
    ("att", {"segment": "tier", "se": "bootstrap", "replicates": 20, "scale": "ratio"}),
    ("ate", {"across_groups": True, "per": "visits", "outcome": "y"}),
    ("balance", {"covariates": ["Region", "seen", "before"], "ks": True}),
]


def awkward(rows=900):
    frame = campaign(rows)
    return frame.drop(columns=["z", "region"]).assign(
        offer=frame.z.map({0: "Mail", 1: "mail"}),
        Region=frame.region.map({"east": "a", "north": "A", "west": "á"}).mask(frame.id % 17 == 0),
        seen=pd.Timestamp("2024-03-01", tz="UTC") + pd.to_timedelta(frame.id * 7919 % 2000, "h"),
        visits=1 + frame.id * 31 % 7,
        bought=frame.y > 6,
        before=frame.id * 13 % 11,
        shop=(frame.id % 3).map({0: "b", 1: "B", 2: None}).mask(frame.id < 4, "a"),
        home=(frame.id // 2 % 2).map({0: "h", 1: "H"}) + (frame.id // 4).astype(str),
        tier=(frame.id // 3 % 3).map({0: "silver", 1: "gold", 2: None}),
    )


def connection(**settings):
    con = duckdb.connect()
    known = {name for (name,) in con.sql("SELECT name FROM duckdb_settings()").fetchall()}
    for name in known & settings.keys():
        con.execute(f"SET {name} = '{settings[name]}'")
    return con


def answer(fitted, macro, arguments):
    """A macro that is for another design must refuse alike."""
    try:
        rows = fitted.rows(macro, **{"replicates": 20} if macro in ("bootstrap", "heterogeneity") else {}, **arguments)
    except duckipw.InputError as error:
        assert "design" in str(error)
        return [{"refusal": str(error)}]
    rows = [{name.lower(): value for name, value in flat(row).items() if name != "seen"} for row in rows]
    return sorted(rows, key=lambda row: row["id"]) if "id" in rows[0] else rows


def same(found, expected):
    return list(found) == [pytest.approx(row) for row in expected]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """A file with a fit, and each call's answer under the default settings."""
    path = tmp_path_factory.mktemp("settings") / "shop.duckdb"
    with duckdb.connect(path) as con:
        fitted = fit(con, awkward(), **DESIGN)
        return path, [answer(fitted, *call) for call in CALLS]


@pytest.fixture(scope="module")
def reader(stored):
    with connection(**SETTINGS) as con:
        con.execute(f"ATTACH '{stored[0]}' (READ_ONLY); USE shop")
        yield duckipw.load(con, "t")


@pytest.mark.parametrize("k", range(len(CALLS)), ids=[macro for macro, _ in CALLS])
def test_a_readers_settings_change_no_macro(stored, reader, k):
    assert same(answer(reader, *CALLS[k]), stored[1][k])


def test_errors_keep_their_kind_and_words(reader):
    with pytest.raises(duckipw.InputError, match="^level must lie between"):
        reader.rows("att", level=2)


def test_a_collation_may_not_merge_segments(reader):
    with pytest.raises(duckipw.InputError, match="RESET default_collation"):
        reader.rows("att", segment="Region")


@pytest.mark.skipif(duckdb.__version__ < "2", reason="DuckDB 1.5 has no such setting")
def test_a_reader_may_have_names_in_capitals(stored):
    with connection(preserve_identifier_case="uppercase") as con:
        con.execute(f"ATTACH '{stored[0]}' AS shop (READ_ONLY); USE shop")
        fitted = duckipw.load(con, "t")
        for call, expected in zip(CALLS, stored[1], strict=True):
            if call[0] in ("att", "weights", "influence", "balance"):
                assert same(answer(fitted, *call), expected), call
        assert "estimate" in fitted.rows("att")[0]


def test_a_fit_under_other_settings_is_the_same(stored):
    with connection(**SETTINGS | {"default_collation": ""}) as con:
        fitted = fit(con, awkward(), **DESIGN)
        for macro in ("att", "model", "balance"):
            assert same(answer(fitted, macro, {}), stored[1][CALLS.index((macro, {}))])


def test_what_a_collation_joined_in_the_fit_stays_joined():
    frame = campaign(600)
    names = {"offer": frame.z.map({0: "none", 1: "mail"}), "shop": (frame.id % 2).map({0: "a", 1: "b"})}
    design = {"treatment": "offer", "treated": "mail", "by": "shop"}
    with duckdb.connect() as con:
        frame["region"] = frame.region.map({"east": "a", "north": "A", "west": "b"})
        expected = [row["estimate"] for row in fit(con, frame.assign(**names), **design).rows("att")]
        con.execute("UPDATE t SET offer = upper(offer), shop = upper(shop) WHERE id % 5 = 4")
        con.execute("SET default_collation = 'nocase'")
        fitted = fit(con, **design)
        con.execute("RESET default_collation")
        assert [row["estimate"] for row in fitted.rows("att")] == pytest.approx(expected)


@pytest.mark.skipif(duckdb.__version__ < "2", reason="DuckDB 1.5 has no such setting")
def test_a_session_with_names_in_capitals_fits_reports_and_publishes(tmp_path):
    with connection(preserve_identifier_case="uppercase") as con:
        fitted = fit(con, campaign(400))
        assert one(fitted)["estimate"] == pytest.approx(oracle.att(campaign(400)))
        fitted.report(tmp_path / "report.html", one_page=True)
        duckipw.publish(con, tmp_path / "out.duckdb")
        duckipw.drop(con, "t")
        assert con.sql("SELECT 1 AS probe").columns == ["PROBE"]


def test_an_outcome_expression_is_read_as_it_was_declared():
    with connection(TimeZone="UTC") as con:
        outcomes = ["visits / 2", "hour(seen)", "Region = 'a' IS TRUE", "y"]
        fitted = fit(con, awkward(), treatment="bought", covariates="x", outcome=outcomes)
        before = fitted.rows("att")
        for setting in ("integer_division = true", "TimeZone = 'Asia/Tokyo'", "default_collation = 'nocase'"):
            con.execute(f"SET {setting}")
            with pytest.raises(duckipw.InputError, match="other settings") as refusal:
                fitted.rows("att")
            assert one(fitted, outcome="y")["estimate"] == pytest.approx(before[-1]["estimate"])
            con.execute(str(refusal.value).partition(" Run ")[2].removesuffix("."))
        con.execute("SET TimeZone = 'Atlantic/Reykjavik'")  # which keeps every value
        assert same(map(flat, fitted.rows("att")), map(flat, before))
        con.execute("SET TimeZone = 'UTC'; UPDATE t SET visits = 2 * visits")
        assert fitted.rows("att")[0]["estimate"] == pytest.approx(2 * before[0]["estimate"])


def panel():
    frame = awkward(400).merge(pd.DataFrame({"week": range(4)}), how="cross")
    started = (frame.offer == "mail") & (frame.week >= 2 + frame.id % 2)
    return frame.assign(z=started, y=frame.y + started + (frame.id * 7 + frame.week * frame.id // 3) % 5)


OTHER_FITS = {
    "in place": (awkward, DESIGN | {"write_scores": False}),
    "counted": (
        awkward,
        {"treatment": "bought", "covariates": "spline(x)", "frequency": "visits", "outcome": "before"},
    ),
    "rollout": (panel, {"design": "rollout", "unit": "id", "time": "week", "covariates": "x", "by": "flag"}),
    "sequence": (panel, {"design": "sequence", "unit": "id", "time": "week", "covariates": "x", "horizon": 2}),
    "dose": (awkward, {"design": "dose", "treatment": "before", "covariates": ["x", "Region"]}),
}


@pytest.mark.parametrize("kind", OTHER_FITS)
def test_settings_change_no_other_kind_of_fit(kind):
    rows, design = OTHER_FITS[kind]
    own = [name for name in MACROS if name not in effects.MACROS and kind in ("rollout", "dose", "sequence")]
    calls = [call for call in CALLS if call[0] in own or call in (("effects", {}), ("balance", {}))]
    with connection() as usual, connection(**SETTINGS | {"default_collation": ""}) as other:
        fits = [fit(con, rows(), **design) for con in (usual, other)]
        other.execute(f"SET default_collation = '{SETTINGS['default_collation']}'")
        for call in calls:
            assert same(answer(fits[1], *call), answer(fits[0], *call)), call

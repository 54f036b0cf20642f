"""An expression in any role of a fit gives what a stored column of its values gives."""

import pytest
from pytest import approx
from support import campaign, fit, flat

import duckipw
from duckipw.jobs import run

FRAME = campaign(1200).assign(sent=lambda f: f.id.where(f.z == 1), high=lambda f: f.y > 6, half=lambda f: f.id % 2)
FRAME = FRAME.assign(shop=FRAME.id // 8, share=1 + FRAME.flag)
STORED = {"treatment": "z", "outcome": "high", "by": "half", "cluster": "shop", "sample_weight": "share"}
COMPUTED = {
    "treatment": "sent IS NOT NULL",
    "outcome": "y > 6",
    "by": "id % 2",
    "cluster": "id // 8",
    "sample_weight": "1 + flag",
}


@pytest.mark.parametrize("write_scores", [True, False])
def test_every_role_takes_an_expression(con, write_scores):
    stored = fit(con, FRAME, "stored", outcome_model="logit", **STORED)
    computed = fit(con, FRAME, outcome_model="logit", write_scores=write_scores, **COMPUTED)
    found = con.execute("SELECT \"id % 2\", estimate, std_error FROM ipw_att('t', estimator := 'aipw')").fetchall()
    expected = [(row["half"], row["estimate"], row["std_error"]) for row in stored.rows("att", estimator="aipw")]
    assert found == [approx(row) for row in expected]
    assert flat(computed.rows("att", outcome="y > 6")[0])["outcome"] == "y > 6"
    for change in ("UPDATE t SET sent = NULL WHERE id < 9", "ALTER TABLE t DROP COLUMN sent"):
        con.execute(change)
        with pytest.raises(duckipw.StaleError):
            computed.rows("att")


def test_a_job_takes_expressions(tmp_path):
    FRAME.to_parquet(tmp_path / "rows.parquet")
    lines = ['database = "shop.duckdb"', "[[fit]]", 'table = "rows.parquet"', 'into = "t"', 'covariates = ["x"]']
    (tmp_path / "job.toml").write_text(
        "\n".join([*lines, 'treatment = "sent >= 0 IS TRUE"', "outcome = \"y * (region = 'west')::INTEGER\""])
    )
    assert [step.refitted for _ in range(2) for step in run(tmp_path / "job.toml")] == [True, False]
    fitted = duckipw.load(tmp_path / "shop.duckdb", "t")
    west = FRAME.y * (FRAME.region == "west")
    assert fitted.rows("att")[0]["mean_treated"] == approx(west[FRAME.z == 1].mean())
    assert len(fitted.refit_bootstrap(replicates=3, segment=["flag", "x > 0"]).fetchall()) == 12


@pytest.mark.parametrize(
    ("roles", "complaint"),
    [
        ({"outcome": "x > 0"}, "among the covariates"),
        ({"treatment": "flag = 1"}, "among the covariates"),
        ({"outcome": "2 * z"}, "both the treatment and an outcome"),
        ({"outcome": "why > 0"}, "The outcome 'why' is not a column"),
        ({"treatment": "random() < 0.5"}, "changes from one run"),
    ],
)
def test_an_expression_is_checked_like_a_column(con, roles, complaint):
    with pytest.raises(duckipw.InputError, match=complaint):
        fit(con, FRAME, **roles)


def test_selection_leaves_out_what_the_roles_are_computed_from(con):
    fit(con, FRAME[["sent", "y", "x", "flag"]], treatment="sent IS NOT NULL", covariates=["x"])
    chosen = duckipw.select_covariates(con, "t", treatment="sent IS NOT NULL", outcome="y > 6")
    assert {name for name in chosen.covariates if "x" not in name} <= {"flag"} and chosen.covariates

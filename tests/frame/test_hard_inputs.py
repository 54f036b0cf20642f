"""Inputs that broke other tools. Stale scores and separation have their own files."""

import re

import duckdb
import numpy as np
import oracle
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.tree import DecisionTreeClassifier
from support import COVARIATES, campaign, fit, load, one

import duckipw
from duckipw.solver import newton

FRAME = campaign(600)


def column(con, name):
    return con.sql(f"SELECT {name} FROM t ORDER BY id").df()[name].to_numpy(float)


def diagnostics(result):
    return {row["metric"]: row["value"] for row in result.rows("diagnostics")}


def simulate(sets, rows, slope=0.6):
    rng = np.random.default_rng(0)
    x = rng.normal(size=sets * rows)
    z = (rng.random(len(x)) < 1 / (1 + np.exp(-slope * x))).astype(int)
    return pd.DataFrame({"id": range(len(x)), "run": np.arange(len(x)) % sets, "x": x, "z": z}), rng


def test_the_default_interval_allows_for_the_fit_and_covers(con):
    frame, rng = simulate(sets=200, rows=1000)
    x, z, noise = frame.x, frame.z, rng.normal(size=len(frame))
    frame = frame.assign(
        strong=z + 5 * x + noise,
        varying=z * (1 + 3 * x) + x + noise,
        skewed=(rng.random(len(frame)) < 0.03) * rng.lognormal(0.3 * x) + z,
    )
    result = fit(con, frame, covariates=["x"], outcome=["strong", "varying", "skewed"], by="run")
    found = result.ate().df()
    covered = ((found.ci_low < 1) & (found.ci_high > 1)).groupby(found.outcome).mean()
    assert covered.between(0.91, 0.99).all(), covered  # 0.95, give or take 2.6 standard errors
    fixed = result.ate("strong", se="fixed").df()
    assert (set(found.se_method), set(fixed.se_method)) == ({"sandwich"}, {"fixed"})
    assert fixed.std_error.mean() > 2 * fixed.estimate.std()


def test_extreme_scores_are_not_clipped_and_one_set_of_weights_serves_all(con):
    frame, rng = simulate(1, 5000, slope=4)
    frame["y"] = frame.x + rng.normal(size=5000)
    result = fit(con, frame, covariates=["x"])
    scores = oracle.logit_scores(frame, ["x"])
    assert np.mean(abs(scores - 0.5) > 0.49) > 0.2
    assert column(con, "ipw_score") == pytest.approx(scores, rel=1e-6)
    weights = result.weights().order("id").df().ipw_weight.to_numpy()
    assert weights == pytest.approx(oracle.att_weights(frame, scores), rel=1e-6)
    assert one(result, "balance")["difference_after"] == pytest.approx(oracle.weighted_gap(frame, weights, "x"))
    assert one(result)["status"] != "ok"


def test_text_needs_the_treated_level_and_echoes_it(con):
    load(con, FRAME.assign(z=np.where(FRAME.z, "email", "holdout")))
    with pytest.raises(duckipw.InputError, match="'email', 'holdout'.*treated="):
        fit(con)
    atu = one(fit(con, treated="email"), "atu")
    att = one(fit(con, treated="holdout"))
    assert (atu["treated"], att["treated"], att["control"]) == ("email", "holdout", "email")
    assert att["estimate"] == pytest.approx(-atu["estimate"])


def test_invalid_supplied_scores_are_counted_and_refused(con):
    load(con, FRAME.assign(p=0.4))
    con.execute("UPDATE t SET p = [0, 1, 1e-300, 'nan'::DOUBLE, NULL, 1.2][id + 1] WHERE id < 6")
    with pytest.raises(duckipw.InputError, match="6 rows.*NULL in 1.*NaN in 1.*outside 0 to 1 in 1.*0 or 1.* in 3"):
        fit(con, score="p")


def test_gaps_and_missing_values_shift_no_row(con):
    load(con, campaign(150).sample(frac=1, random_state=0))
    con.execute(
        """DELETE FROM t WHERE id % 3 = 0;
        UPDATE t SET x = NULL WHERE id IN (1, 2, 4, 5, 7, 8, 10, 11); UPDATE t SET x = 'nan' WHERE id = 13;
        UPDATE t SET z = NULL WHERE id IN (14, 16); UPDATE t SET y = NULL WHERE id IN (17, 19, 20);
        UPDATE t SET y = 'inf' WHERE id = 22"""
    )
    result = fit(con)
    with pytest.raises(duckipw.InputError, match="infinit"):
        result.rows("att", missing_outcome="drop")
    con.execute("UPDATE t SET y = 'nan' WHERE id = 22")

    table = con.sql("FROM t ORDER BY id").df()
    assert list(table.id[table.ipw_score.isna()]) == [14, 16]
    used = table[table.z.notna()].assign(gap=table.x.isna(), x=table.x.fillna(0)).astype({"z": int})
    scores = oracle.logit_scores(used, [*COVARIATES, "gap"])
    assert used.ipw_score.to_numpy() == pytest.approx(scores, rel=1e-7)
    row, known = one(result, missing_outcome="drop"), used.y.notna().to_numpy()
    assert row["estimate"] == pytest.approx(oracle.weighted_gap(used[known], oracle.att_weights(used, scores)[known]))
    assert (row["n_treated"] + row["n_control"], row["n_excluded"]) == (94, 6)
    assert re.search("2 rows have no treatment.*4 rows have no outcome", row["message"])


def test_the_balance_table_states_its_convention(con):
    con.execute(
        """CREATE TABLE t AS SELECT 0 AS z, range < 2013 AS flag FROM range(133084)
        UNION ALL SELECT 1, range < 294 FROM range(14198)"""
    )
    row = one(fit(con, covariates=["flag"], outcome=None), "balance", denominator="average")
    assert (row["mean_treated_before"], row["mean_control_before"]) == pytest.approx((294 / 14198, 2013 / 133084))
    assert (row["difference_before"], row["smd_before"]) == pytest.approx((0.0056, 0.0421), abs=5e-5)
    assert row["denominator"] == "average"
    assert row["smd_before"] * row["denominator_value"] == pytest.approx(row["difference_before"])


def test_a_rare_treatment_with_earnings_in_dollars_matches_glm(con):
    rng = np.random.default_rng(0)
    z = (np.arange(16_000) < 185).astype(int)
    earnings = (rng.random(len(z)) > 0.1 + 0.6 * z) * rng.gamma(2, 7000 - 5000 * z)
    frame = pd.DataFrame({"id": range(len(z)), "z": z, "earnings": earnings, "square": earnings**2})
    fit(con, frame, covariates=["earnings", "square"], outcome=None)
    expected = oracle.logit_scores(
        frame.assign(earnings=earnings / 1e4, square=earnings**2 / 1e8), ["earnings", "square"]
    )
    assert column(con, "ipw_score") == pytest.approx(expected, abs=1e-9)


def test_a_model_that_does_not_converge_is_an_error(con, monkeypatch):
    monkeypatch.setattr(newton, "MAX_STEPS", 1)
    with pytest.raises(duckipw.FitError, match="did not converge"):
        fit(con, FRAME)


def test_emails_are_refused_and_postcodes_are_fitted(con):
    con.execute(
        """CREATE TABLE t AS SELECT range AS id, 'u' || range % 9500 || '@example.com' AS email,
            'P' || range % 2000 AS postcode, range // 2000 < 1 + range % 4 AS z, range % 7 AS y FROM range(10000)"""
    )
    with pytest.raises(duckipw.InputError, match="'email' has 9,500 different values"):
        fit(con, covariates=["email"])
    fit(con, covariates=["postcode"])
    assert column(con, "ipw_score") == pytest.approx((1 + np.arange(10_000) % 4) / 5)


@pytest.mark.parametrize("learner", [DummyClassifier(), DecisionTreeClassifier(random_state=0)], ids=str)
def test_constant_and_memorising_learners_are_flagged(con, learner):
    frame, rng = simulate(1, 700)
    frame = frame.assign(z=rng.random(700) < 1 / (1 + np.exp(1.8 - frame.x)), y=frame.x)
    result = fit(con, frame, covariates=["x"], method=learner, outcome_model="linear")
    assert one(result)["status"] != "ok"
    assert diagnostics(result)["auc"] < 0.8  # the tree has 1 on the rows that it saw


@pytest.mark.parametrize(
    ("coding", "treated"),
    [
        ("z = 1", None),
        ("z::TINYINT", None),
        ("z::DOUBLE", None),
        ("z::DECIMAL(4, 2)", True),
        ("if(z = 1, 'yes', 'no')::ENUM('yes', 'no')", "yes"),
        ("z + 9007199254740992", 9007199254740993),
    ],
)
def test_equivalent_codings_of_the_treatment_agree(con, coding, treated):
    load(con, FRAME, "raw")
    con.execute(f"CREATE TABLE t AS SELECT * REPLACE ({coding} AS z) FROM raw")
    fit(con, treated=treated)
    assert column(con, "ipw_score") == pytest.approx(oracle.logit_scores(FRAME), rel=1e-7)


@pytest.mark.parametrize(
    ("values", "listed"), [(FRAME.z + 1, "'1', '2'"), (FRAME.id % 3 / 2, "'0.0', '0.5', '1.0'"), (1, "'1' only")]
)
def test_other_codings_are_refused_with_the_values_found(con, values, listed):
    with pytest.raises(duckipw.InputError, match=listed):
        fit(con, FRAME.assign(z=values))


def test_a_covariate_constant_among_the_treated_gets_a_stated_denominator(con):
    frame = FRAME.assign(visits=(1 - FRAME.z) * (FRAME.id % 5 - 2))
    row = fit(con, frame, covariates=["x", "visits"]).rows("balance", denominator="treated")[1]
    assert row["denominator"] == "pooled"
    assert row["denominator_value"] == pytest.approx(
        ((frame.visits - frame.groupby("z").visits.transform("mean")).pow(2).sum() / 598) ** 0.5
    )


def test_terms_redundant_within_one_group_are_dropped_there_only(con):
    frame = FRAME.assign(wave=FRAME.id % 2, abroad=(FRAME.id % 4 == 1))
    result = fit(con, frame, covariates=[*COVARIATES, "abroad"], by="wave")
    assert [(row["wave"], row["term"]) for row in result.rows("model") if row["note"]] == [(0, "abroad")]
    assert column(con, "ipw_score")[::2] == pytest.approx(oracle.logit_scores(frame[::2]), rel=1e-7)


def test_rescaling_sampling_weights_changes_only_the_total(con):
    frame = FRAME.assign(w=1 + FRAME.id % 5, hundredfold=100 * (1 + FRAME.id % 5))
    small, large = (one(fit(con, frame, sample_weight=name)) for name in ("w", "hundredfold"))
    assert large == pytest.approx({k: 100 * v if k.startswith("total") else v for k, v in small.items()})


def test_balance_scans_the_table_as_often_for_many_covariates_as_for_one(con):
    noise = {f"c{k}": values for k, values in enumerate(np.random.default_rng(0).normal(size=(30, 600)))}
    load(con, FRAME.assign(**noise))

    def scans(covariates):
        fit(con, covariates=covariates)
        ((_, plan),) = con.execute("EXPLAIN (FORMAT json) FROM ipw_balance('t', segment := 'flag')").fetchall()
        return len(re.findall(r'"Table": "[\w.]*\bt"', plan))

    assert 0 < scans(["c0"]) == scans(list(noise))


def test_trimming_and_clipping_are_separate_and_counted_by_arm(con):
    frame = campaign(100).assign(z=np.arange(100) % 2, p=[0.01] * 3 + [0.99] * 4 + [0.5] * 93)
    trimmed = fit(con, frame, score="p", trim=(0.05, 0.95))
    counts, row = diagnostics(trimmed), one(trimmed)
    assert (counts["n_trimmed_treated"], counts["n_trimmed_control"], row["n_excluded"]) == (3, 4, 7)
    assert "changed the population" in row["message"]
    clipped = fit(con, score="p", clip=(0.05, 0.95))
    counts, row = diagnostics(clipped), one(clipped)
    assert (counts["n_clipped_treated"], counts["n_clipped_control"], row["n_excluded"]) == (3, 4, 0)
    assert row["estimate"] == pytest.approx(
        oracle.weighted_gap(frame, oracle.att_weights(frame, frame.p.clip(0.05, 0.95)))
    )


def test_too_many_failed_replicates_withhold_the_interval(con):
    result = fit(con, FRAME.assign(z=FRAME.id < 3), covariates=["x"])
    failed = sum(row["estimate"] is None for row in result.rows("bootstrap"))
    assert 25 < failed < 80  # exp(-3) of 1,000
    row = one(result, se="bootstrap")
    assert row["ci_low"] is row["std_error"] is None
    assert str(failed) in row["message"]


def test_draws_depend_only_on_key_replicate_and_seed():
    def draws(frame, threads):
        with duckdb.connect(config={"threads": threads}) as con:
            result = fit(con, frame, key="id")
            return [result.bootstrap(replicates=20, seed=seed).df().estimate.to_numpy() for seed in (1, 2)]

    first, other_seed = draws(FRAME, 1)
    assert draws(FRAME.sample(frac=1, random_state=0), 8)[0] == pytest.approx(first, rel=1e-9)
    assert not np.isclose(first, other_seed).any()


def test_a_rate_is_a_ratio_of_weighted_totals_with_their_covariance(con):
    frame = FRAME.assign(orders=FRAME.id % 4, y=FRAME.id % 4 * FRAME.y)
    row = one(fit(con, frame), per="orders", se="fixed")
    frame["w"] = oracle.att_weights(frame, oracle.logit_scores(frame))
    rates, variance = [], 0
    for _, arm in frame.groupby("z"):
        rates.append(arm.w @ arm.y / (arm.w @ arm.orders))
        variance += ((arm.w * (arm.y - rates[-1] * arm.orders) / (arm.w @ arm.orders)) ** 2).sum()
    assert (row["estimate"], row["std_error"]) == pytest.approx((rates[1] - rates[0], variance**0.5))

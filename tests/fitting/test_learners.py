"""Learned scores and outcome models: out of fold, seeded, and doubly robust by default."""

import tempfile

import duckdb
import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from support import campaign, fit, one
from threadpoolctl import threadpool_limits

import duckipw
from duckipw.fitting import learners, writing

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def one_thread():
    with threadpool_limits(1):
        yield


def quick(con, frame=None, **arguments):
    return fit(con, frame, **{"method": LogisticRegression(), "outcome_model": LinearRegression(), **arguments})


def scores(con):
    return con.execute("SELECT ipw_score FROM t ORDER BY id").df().ipw_score.to_numpy()


def scaled(estimator):
    return make_pipeline(StandardScaler(), estimator)


def searched(estimator):
    return GridSearchCV(estimator, {}, cv=2)


class Witness(ClassifierMixin, BaseEstimator):
    """Scores 0.9 for a row whose features it saw in training; otherwise a number that names its training set."""

    def fit(self, x, y):
        self.classes_, self.seen_ = np.unique(y), set(map(tuple, x))
        self.mark_ = 0.4 + hash(frozenset(self.seen_)) % 10**6 / 10**7
        return self

    def predict_proba(self, x):
        score = np.array([0.9 if tuple(row) in self.seen_ else self.mark_ for row in x])
        return np.column_stack([1 - score, score])


def test_boosting_finds_what_a_linear_score_misses(con):
    rng = np.random.default_rng(1)
    frame = campaign(4000).assign(z=lambda f: (rng.random(4000) < 0.25 + 0.5 * (abs(f.x) > 0.8)).astype(int))
    frame["y"] = frame.z + 2 * (abs(frame.x) > 0.8) + rng.normal(size=4000)
    assert one(fit(con, frame), "ate")["estimate"] > 1.8
    row = one(fit(con, method="boosting"), "ate")
    assert row["ci_low"] < 1 < row["ci_high"] and row["std_error"] < 0.06
    assert row["se_method"] not in ("sandwich", "fixed")


@pytest.mark.parametrize("estimand", ["ate", "att"])
def test_the_default_is_aipw_with_its_influence_function(con, estimand):
    fitted = quick(con, campaign())
    rows = con.execute("FROM t").df()
    z, y, e = rows.z, rows.y, rows.ipw_score
    tilt, target = (e, z) if estimand == "att" else (1, np.ones(len(z)))
    estimate, influence = 0, 0
    predictions = sorted(name for name in rows if name.startswith("ipw_outcome"))
    for sign, weight, name in zip((-1, 1), ((1 - z) * tilt / (1 - e), z * tilt / e), predictions, strict=True):
        for w, value in ((weight, y - rows[name]), (target, rows[name])):
            mean = np.average(value, weights=w)
            estimate, influence = estimate + sign * mean, influence + sign * w * (value - mean) / w.sum()
    row = one(fitted, estimand)
    assert (row["estimate"], row["std_error"]) == approx((estimate, np.sqrt(np.sum(influence**2))), rel=1e-8)
    assert one(fitted, estimand, se="bootstrap")["std_error"] == approx(row["std_error"], rel=0.08)
    assert one(fitted, estimand, estimator="ipw")["se_method"] == "fixed"
    with pytest.raises(duckipw.InputError, match="sandwich.*learned"):
        fitted.rows(estimand, se="sandwich")


def test_no_row_is_scored_by_a_model_that_saw_it(con):
    quick(con, campaign(1000), method=Witness())
    marks, sizes = np.unique(scores(con), return_counts=True)
    assert len(marks) == 5 and marks.max() < 0.9 and sizes.min() > 150


def test_a_cluster_stays_in_one_fold(con):
    quick(con, campaign(1000).assign(customer=lambda f: f.id // 5), method=Witness(), cluster="customer")
    assert np.ptp(scores(con).reshape(-1, 5), axis=1).max() == 0 and len(set(scores(con))) == 5


def test_the_seed_decides_the_folds_and_the_learner(con):
    found = []
    for seed, threads in ((0, 1), (0, 4), (1, 4)):
        con.execute(f"SET threads = {threads}")
        quick(con, campaign(600), method=RandomForestClassifier(5, min_samples_leaf=30), seed=seed)
        found.append(scores(con))
    assert (found[0] == found[1]).all() and (found[0] != found[2]).mean() > 0.9


def test_with_a_key_the_folds_do_not_depend_on_row_order(con):
    quick(con, campaign(600), method=Witness(), key="id")
    first = pd.factorize(scores(con))[0]
    quick(con, campaign(600).sample(frac=1, random_state=0), method=Witness(), key="id")
    assert (first == pd.factorize(scores(con))[0]).all()


def test_a_constant_learner_is_flagged(con):
    row = one(quick(con, campaign(700), method=DummyClassifier()))
    assert row["status"] == "imbalanced" and "x" in row["message"]


@pytest.mark.parametrize("learner", [DecisionTreeClassifier(), KNeighborsClassifier(1)], ids=["tree", "neighbour"])
def test_a_memorising_learner_is_flagged(con, learner):
    for row in quick(con, campaign(700), method=learner).rows("effects"):
        assert row["status"] == "no_overlap" and row["estimate"] is None


def test_a_changed_outcome_makes_only_its_own_model_stale(con):
    fitted = fit(con, campaign().assign(spend=lambda f: f.y**2), outcome=["y", "spend"], outcome_model="linear")
    plain, robust = one(fitted, outcome="y"), one(fitted, outcome="spend", estimator="aipw")
    con.execute("UPDATE t SET y = y + 2 * z")
    assert one(fitted, outcome="y")["estimate"] == approx(plain["estimate"] + 2)
    assert one(fitted, outcome="spend", estimator="aipw") == approx(robust)
    with pytest.raises(duckipw.StaleError, match="[Rr]efit"):
        fitted.rows("att", outcome="y", estimator="aipw")


def test_a_learned_outcome_model_goes_stale_too(con):
    fitted = quick(con, campaign(600))
    con.execute("UPDATE t SET y = y + 1 WHERE id = 3")
    assert fitted.rows("balance") and one(fitted, estimator="ipw")["estimate"] is not None
    with pytest.raises(duckipw.StaleError, match="[Rr]efit"):
        fitted.rows("att")


@pytest.mark.parametrize(
    "arguments",
    [
        {"method": make_pipeline(StandardScaler(), LogisticRegression())},
        {"covariates": ["x", "flag", "region", "store", "income"]},
        {
            "covariates": ["x", "flag", "region", "store"],
            "method": make_pipeline(StandardScaler(), LogisticRegression()),
        },
        {"sample_weight": "sw", "cluster": "customer"},
        {"trim": (0.2, 0.8)},
        {"clip": (0.2, 0.8), "cap": 0.99},
        {"method": "logit"},
        {"method": "entropy", "estimand": "ATT"},
        {"outcome_model": "linear"},
        {"outcome": "partial", "missing_outcome": "drop"},
        {"outcome": "partial", "missing_outcome": "weight"},
        {"treatment": "arm", "control": 0},
        {"by": "flag", "covariates": ["x", "region"]},
    ],
    ids=lambda arguments: "+".join(arguments),
)
def test_learners_work_with_each_design(con, arguments):
    rng = np.random.default_rng(2)
    frame = campaign(2000).assign(store=[f"s{k}" for k in rng.integers(0, 20, 2000)], sw=rng.uniform(1, 3, 2000))
    frame = frame.assign(customer=frame.id // 3, arm=frame.z * rng.integers(1, 3, 2000))
    frame = frame.assign(income=frame.sw.where(frame.id % 7 > 0), partial=frame.y.where(frame.id % 5 > 0))
    frame.loc[:9, "z"] = None
    for row in quick(con, frame, **arguments).rows("att", estimator="aipw"):
        assert 0.03 < row["std_error"] < 0.1 and abs(row["estimate"] - 1) < 3 * row["std_error"], row["message"]


def test_a_classifier_models_a_binary_outcome(con):
    frame = campaign().assign(y=lambda f: f.y > 6)
    learned = one(quick(con, frame, outcome_model=LogisticRegression()))
    exact = one(fit(con, outcome_model="logit"), estimator="aipw")
    assert learned["estimate"] == approx(exact["estimate"], abs=exact["std_error"] / 2)


def test_a_group_too_small_to_cross_fit_gets_its_own_row(con):
    frame = pd.concat([campaign(600).assign(wave="large"), campaign(5).assign(wave="small")])
    large, small = quick(con, frame, by="wave").rows("att")
    assert large["estimate"] is not None and small["status"] == "too_few_rows"


@pytest.mark.parametrize(
    "arguments, named",
    [
        ({"method": LogisticRegression}, "estimator object"),
        ({"method": SVC()}, "predict_proba"),
        ({"method": LogisticRegression(C=-1)}, "LogisticRegression could not be fitted"),
        ({"method": KNeighborsClassifier(), "sample_weight": "flag"}, "takes no sample_weight"),
        ({"method": scaled(KNeighborsClassifier()), "sample_weight": "flag"}, "KNeighborsClassifier takes no"),
        ({"method": CalibratedClassifierCV(KNeighborsClassifier()), "sample_weight": "flag"}, "takes no sample_weight"),
        ({"outcome_model": LogisticRegression()}, "LogisticRegression could not be fitted"),
    ],
)
def test_an_unusable_learner_is_refused_and_nothing_is_written(con, arguments, named):
    with pytest.raises(duckipw.IpwError, match=named):
        quick(con, campaign(300), **arguments)
    assert con.table("t").columns == list(campaign(1))


def test_a_placebo_needs_no_model_of_its_column(con):
    fitted = fit(con, campaign(600), method=LogisticRegression(), outcome_model="linear")
    assert one(fitted, "placebo", outcome="id") == one(fitted, "placebo", outcome="id", estimator="ipw")
    assert one(fitted, "placebo", outcome="y")["se_method"] == one(fitted)["se_method"] == "aipw_influence"
    with pytest.raises(duckipw.InputError, match="needs a model"):
        fitted.rows("placebo", outcome="id", estimator="aipw")


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    "wrap", [scaled, searched, lambda e: searched(scaled(e)), lambda e: scaled(searched(scaled(scaled(e))))]
)
def test_weights_reach_the_final_estimator(con, wrap, routing):
    frame = campaign(300).assign(sw=lambda f: 1 + 8 * f.z * (f.y > f.y.median()))
    columns = "SELECT COLUMNS('^ipw_') FROM t ORDER BY id"
    fit(con, frame, sample_weight="sw", method=DummyClassifier(), outcome_model=DummyRegressor())
    bare = con.sql(columns).df()
    assert bare.ipw_score.mean() == approx(np.average(frame.z, weights=frame.sw), abs=0.01)
    with config_context(enable_metadata_routing=routing):
        regressor = wrap(TransformedTargetRegressor(DummyRegressor()))
        fit(con, frame, sample_weight="sw", method=wrap(DummyClassifier()), outcome_model=regressor)
    pd.testing.assert_frame_equal(con.sql(columns).df(), bare)


def test_a_fit_touches_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    con = duckdb.connect(tmp_path / "d.duckdb", config={"enable_external_access": False})
    assert one(quick(con, campaign(600)))["estimate"] == approx(1, abs=0.3)
    assert not con.sql("FROM duckdb_tables() WHERE table_name LIKE '%learned%'").fetchall()


@pytest.mark.parametrize(
    "columns, arguments",
    [({}, {}), ({}, {"by": "flag", "covariates": ["x"], "trim": (0.2, 0.8)}), ({"rowid": 1}, {"key": "id"})],
    ids=["plain", "groups", "own rowid"],
)
def test_predictions_are_the_same_in_ranges_as_at_once(con, monkeypatch, columns, arguments):
    found = []
    for held in (10**6, 500):
        monkeypatch.setattr(writing, "HELD_VALUES", held)
        quick(con, campaign(600).assign(**columns), **arguments)
        found.append(con.sql("SELECT COLUMNS('^ipw_') FROM t ORDER BY id").df())
    assert found[0].ipw_score.count() > 400
    pd.testing.assert_frame_equal(*found)


def test_a_learners_weighted_mean_is_not_ok_without_the_bias_check(con):
    row = one(quick(con, campaign().eval("later = 2 * y")), outcome="later", estimator="ipw")
    assert row["status"] == "imbalanced" and "misfit" in row["reasons"] and "method='auto'" in row["message"]


def test_folds_trained_side_by_side_give_the_same_scores(con, monkeypatch):
    fit(con, campaign(600), method="boosting", outcome_model=LinearRegression())
    in_turn = scores(con)
    monkeypatch.setattr(learners, "THREADED_ROWS", 0)
    fit(con, method="boosting", outcome_model=LinearRegression())
    assert scores(con) == approx(in_turn, abs=1e-12)

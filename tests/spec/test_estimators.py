"""No text that an estimator object was given is stored."""

import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from support import campaign, fit

import duckipw
from duckipw.spec.estimators import description


@pytest.mark.parametrize(
    "printed, stored",
    [
        (
            "LogisticRegression(C=0.5,\n  solver='saga', n_jobs=-1)",
            "LogisticRegression(C=0.5, solver='saga', n_jobs=-1)",
        ),
        ("Remote('hunter2', url='https://a:hunter2@b', pin=1234, depth=3)", "Remote(..., url=..., pin=..., depth=3)"),
        ("Remote(headers={'X': 'hunter2'}, login=hunter2)", "Remote(headers=..., login=...)"),
        ("Remote(login: hunter2)", "Remote(...)"),
        ("<models.Remote object at 0x7f>", "Remote(...)"),
        ("hunter2", "Estimator(...)"),
    ],
)
def test_a_description_keeps_classes_numbers_and_choices(printed, stored):
    assert description(printed) == stored == description(stored)


def passed_on(rows, login):
    return rows


def test_a_secret_is_not_in_the_database_and_the_fit_can_be_repeated(con):
    step = FunctionTransformer(passed_on, kw_args={"login": "hunter2"})
    fit(con, campaign(400), method=make_pipeline(step, LogisticRegression(C=3)))
    duckipw.refit(con)
    stored = str(con.sql("FROM _ipw.fits").fetchall())
    assert "LogisticRegression(C=3)" in stored and "hunter2" not in stored

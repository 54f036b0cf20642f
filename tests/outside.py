"""What the pipeline tests share: an answer that owes nothing to duckipw, and the tools installed beside it."""

import os
from pathlib import Path

import numpy as np
import pytest
import statsmodels.formula.api as smf


def independent_att(frame, formula="z ~ x + flag + region", outcome="y"):
    model = smf.logit(formula, frame).fit(disp=0, tol=1e-12)
    treated, score, y = model.model.endog == 1, model.predict(), frame[outcome].to_numpy(float)
    return y[treated].mean() - np.average(y[~treated], weights=(score / (1 - score))[~treated])


def lacking(reason):
    """CI must have every tool."""
    (pytest.fail if os.environ.get("CI", "").lower() == "true" else pytest.skip)(reason)


def tool(variable, what):
    path = os.environ.get(variable)
    if not (path and Path(path).exists()):
        lacking(f"set {variable} to {what}")
    return Path(path).absolute()

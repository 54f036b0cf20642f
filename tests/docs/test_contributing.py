"""The guide's estimator, added to a copy of the code as the guide says."""

import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import snippets
import statsmodels.api as sm
from pytest import approx


@pytest.mark.slow
def test_an_estimator_is_three_new_files(tmp_path):
    for folder in ("duckipw", "sql"):
        shutil.copytree(snippets.DOCS.parent / folder, tmp_path / folder)
    guide = (snippets.DOCS / "contributing.md").read_text(encoding="utf-8")
    for path, source in re.findall(r"^```\w+\n(?:--|#) (\S+)\n(.*?)^```", guide, re.MULTILINE | re.DOTALL):
        (tmp_path / path).write_text(source, encoding="utf-8")
    random = np.random.default_rng(0)
    x = random.normal(size=2000)
    z = random.random(2000) < 1 / (1 + np.exp(-0.5 * x))
    y = x + (1 + z) * random.normal(size=2000)
    np.savetxt(tmp_path / "t.csv", np.c_[x, z, y], delimiter=",", header="x,z,y", comments="")
    fit = "duckipw.fit('t.csv', treatment='z', covariates='x', outcome='y')"
    printed = subprocess.check_output(
        [sys.executable, "-c", f"import duckipw, json; print(json.dumps({fit}.rows('spread')))"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
    )
    (row,) = json.loads(printed)

    def effect(rows):
        z_, y_ = z[rows], y[rows]
        odds = np.exp(sm.Logit(z_, sm.add_constant(x[rows])).fit(disp=0).fittedvalues)
        return y_[z_].var() - np.cov(y_[~z_], aweights=odds[~z_], ddof=0)

    assert row["estimate"] == approx(effect(slice(None)), rel=1e-7) and row["status"] == "ok"
    assert row["std_error"] == approx(np.std([effect(random.integers(2000, size=2000)) for _ in range(400)]), rel=0.12)

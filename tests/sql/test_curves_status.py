"""The status of a curve or a quantile whose score is misspecified."""

import numpy as np
from scipy import special
from support import campaign, fit


def test_the_status_objects_to_a_missed_product_and_its_remedy_works(con):
    frame, rng = campaign(4000), np.random.default_rng(1)
    product = frame.x * (2 * frame.flag - 1)
    frame["z"] = rng.random(len(frame)) < special.expit(0.5 * product)
    frame = frame.assign(days=rng.exponential(np.exp(product / 2)), left=True)

    def results(fitted):  # there is no effect
        timed = {"duration": "days", "event": "left"}
        curves = fitted.rows("survival", times=1, **timed) + fitted.rows("quantiles", quantiles=0.5)
        return [*((row, 0) for row in curves), (fitted.rows("hazard_ratio", **timed)[0], 1)]

    for row, truth in results(fit(con, frame, outcome="days")):
        assert not row["ci_low"] < truth < row["ci_high"]
        assert row["status"] == "imbalanced" and "curve_misfit" in row["reasons"] and "interact(" in row["message"]
    for row, truth in results(fit(con, outcome="days", covariates=["x", "flag", "interact(x, flag)"])):
        assert row["status"] == "ok" and row["ci_low"] < truth < row["ci_high"]

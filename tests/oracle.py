"""Answers worked out without duckipw, from statsmodels and the definitions."""

import numpy as np
import pandas as pd
import statsmodels.api as sm


def logit_scores(frame, covariates=("x", "flag", "region")):
    terms = pd.get_dummies(frame[list(covariates)], drop_first=True).astype(float)
    model = sm.GLM(frame.z.astype(float), sm.add_constant(terms), family=sm.families.Binomial())
    return model.fit(tol=1e-12).fittedvalues.to_numpy()


def att_weights(frame, scores):
    return np.where(frame.z == 1, 1, scores / (1 - scores))


def weighted_gap(frame, weights, column="y"):
    treated = frame.z.to_numpy() == 1
    values = frame[column].to_numpy(float)
    return np.average(values[treated], weights=weights[treated]) - np.average(
        values[~treated], weights=weights[~treated]
    )


def att(frame, covariates=("x", "flag", "region")):
    return weighted_gap(frame, att_weights(frame, logit_scores(frame, covariates)))

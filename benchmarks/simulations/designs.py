"""Simulated studies with a known effect, in which every confounder is measured.

The published designs follow Kang and Schafer (2007), Hainmueller (2012), Setoguchi and others (2008) with the outcome
of Lee, Lessler and Stuart (2010), and Busso, DiNardo and McCrary (2009). The others resemble marketing campaigns.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

POPULATION = 2_000_000  # rows from which a varying effect is averaged


@dataclass
class People:
    covariates: dict[str, np.ndarray]
    score: np.ndarray
    untreated: np.ndarray  # the outcome without the treatment
    effect: np.ndarray | float
    cluster: np.ndarray | None = None  # where given, the treatment goes to whole clusters


def numbered(*columns: np.ndarray) -> dict[str, np.ndarray]:
    return {f"x{k}": column for k, column in enumerate(columns, 1)}


def straight(rng: np.random.Generator, n: int, converts: bool = False) -> People:
    """The default model is right, and the effect grows with the first covariate."""
    x = np.vstack([rng.standard_normal((4, n)), rng.binomial(1, 0.4, n)])
    score, mean = expit(np.dot([0.5, -0.4, 0.2, 0, 0.4], x) - 0.6), np.dot([1, 0.5, 0, 0.5, 0.5], x)
    if not converts:
        return People(numbered(*x), score, rng.normal(mean), 1 + x[0] / 2)
    draw = rng.random(n)
    without, with_ = (np.float64(draw < expit(mean - hurdle)) for hurdle in (1.5, 1))
    return People(numbered(*x), score, without, with_ - without)


def kang_schafer(rng: np.random.Generator, n: int, disguised: bool) -> People:
    a, b, c, d = rng.standard_normal((4, n))
    disguises = np.exp(a / 2), 10 + b * expit(-a), (0.6 + a * c / 25) ** 3, (20 + b + d) ** 2
    return People(
        numbered(*(disguises if disguised else (a, b, c, d))),
        expit(b / 2 - a - c / 4 - d / 10),
        rng.normal(210 + 13.7 * (2 * a + b + c + d)),
        10.0,
    )


def hainmueller(rng: np.random.Generator, n: int, error: str, curvature: str) -> People:
    a, b, c = np.linalg.cholesky([[2, 1, -1], [1, 1, -0.5], [-1, -0.5, 1]]) @ rng.standard_normal((3, n))
    d, e, f = 6 * rng.random(n) - 3, rng.standard_normal(n) ** 2, rng.binomial(1, 0.5, n)
    pull = a + 2 * (b - c) - d - e / 2 + f
    scores = {
        "narrow": stats.norm.cdf(pull / np.sqrt(30)),
        "wide": stats.norm.cdf(pull / 10),
        "skewed": stats.chi2.sf(5 - (pull + 0.5) / 2.6, 5),  # an error with mean 0.5 and variance 67.6
    }
    means = {"none": a + b + c - d + e + f, "mild": a + b + c * d / 5 - e**0.5, "strong": (a + b + e) ** 2}
    return People(numbered(a, b, c, d, e, f), scores[error], rng.normal(means[curvature]), 0.0)


# The products of covariates that enter the log odds, each with its share of the first one's slope.
FEW_PAIRS = {(1, 3): 0.5, (2, 4): 0.7, (4, 5): 0.5, (5, 6): 0.5}
MANY_PAIRS = FEW_PAIRS | {(3, 5): 0.5, (4, 6): 0.7, (5, 7): 0.5, (1, 6): 0.5, (2, 3): 0.7, (3, 4): 0.5}
ONE_SQUARE, THREE_SQUARES = {(2, 2): 1.0}, {(2, 2): 1.0, (4, 4): 1.0, (7, 7): 1.0}
SCENARIOS = {
    "A": {},
    "B": ONE_SQUARE,
    "C": THREE_SQUARES,
    "D": FEW_PAIRS,
    "E": FEW_PAIRS | ONE_SQUARE,
    "F": MANY_PAIRS,
    "G": MANY_PAIRS | THREE_SQUARES,
}


def setoguchi(rng: np.random.Generator, n: int, scenario: str) -> People:
    correlation = np.eye(10)
    correlation[[0, 1, 2, 3], [4, 5, 7, 8]] = correlation[[4, 5, 7, 8], [0, 1, 2, 3]] = [0.2, 0.9, 0.2, 0.9]
    x = np.linalg.cholesky(correlation) @ rng.standard_normal((10, n))
    x[[0, 2, 4, 5, 7, 8]] = x[[0, 2, 4, 5, 7, 8]] > 0
    slopes = np.array([0.8, -0.25, 0.6, -0.4, -0.8, -0.5, 0.7, 0, 0, 0])
    bends = sum(share * slopes[j - 1] * x[j - 1] * x[k - 1] for (j, k), share in SCENARIOS[scenario].items())
    mean = np.dot([0.3, -0.36, -0.73, -0.2, 0, 0, 0, 0.71, -0.19, 0.26], x) - 3.85
    return People(numbered(*x), expit(slopes @ x + bends), rng.normal(mean, np.sqrt(0.1)), -0.4)


def busso(rng: np.random.Generator, n: int) -> People:
    """The scores are uniform from 0 to 1, so overlap is poor at both ends."""
    score = rng.random(n)
    return People(numbered(stats.norm.ppf(score)), score, rng.normal(0.15 + 0.7 * score, np.sqrt(0.1)), 1.0)


def product(rng: np.random.Generator, n: int, flags: bool) -> People:
    """Two covariates confound only together, so each is balanced in mean and spread."""
    a, b, c = rng.standard_normal((3, n))
    both = np.sign(a * b) if flags else a * b
    a, b = (np.int64(a > 0), np.int64(b > 0)) if flags else (a, b)
    return People(numbered(a, b, c), expit(0.4 * both + 0.3 * (c - 1)), rng.normal((both + a) / 2 + c), 1.0)


def triple(rng: np.random.Generator, n: int) -> People:
    a, b, c = rng.standard_normal((3, n))
    all_three = 2 * np.tanh(a) * np.tanh(b) * np.tanh(c)
    return People(numbered(a, b, c), expit(all_three + 0.3 * a), rng.normal(all_three + a), 1.0)


def top_decile(rng: np.random.Generator, n: int, logged: bool) -> People:
    """The campaign went mostly to the tenth who spent most."""
    spending = stats.lognorm(0.8, scale=np.exp(4))
    spend, days, orders = spending.rvs(n, rng), 30 * rng.standard_exponential(n), rng.poisson(3, n)
    revenue = rng.gamma(8, (spend / 2 + 2 * orders + 20 * np.exp(days / -30)) / 8)
    covariates = {"spend": np.log(spend) if logged else spend, "recency": days, "frequency": orders}
    return People(covariates, 0.1 + 0.8 * (spend > spending.isf(0.1)), revenue, 5.0)


def long_tail(rng: np.random.Generator, n: int, logged: bool) -> People:
    """The log odds follow the logarithm of spend, and revenue follows spend itself."""
    log_spend, age = rng.normal(4, 1, n), rng.standard_normal(n)
    spend = np.exp(log_spend)
    score = expit(0.8 * log_spend + age / 5 - 4.2)
    return People({"spend": log_spend if logged else spend, "age": age}, score, rng.gamma(4, spend / 4), spend / 10)


def ceiling(rng: np.random.Generator, n: int) -> People:
    """No score passes 0.7, which leaves a slight imbalance in a strong predictor."""
    x = rng.standard_normal((2, n))
    return People(numbered(*x), 0.7 * expit(np.dot([1.1, 0.3], x)), rng.normal(np.dot([10, 1], x)), 1.0)


def u_shape(rng: np.random.Generator, n: int) -> People:
    x = np.vstack([rng.standard_normal((2, n)), rng.binomial(1, 0.5, n)])
    return People(numbered(*x), expit(0.7 * x[0] ** 2 - 1), rng.normal(x[0] ** 2), 0.0)


def recent_and_frequent(rng: np.random.Generator, n: int) -> People:
    """A targeting rule picks customers who also buy more. Most buy nothing."""
    days, orders, spend = 60 * rng.standard_exponential(n), rng.poisson(3, n), np.exp(rng.normal(4, 0.8, n))
    picked = (days < 30) & (orders > 3)
    chance, basket = expit(0.7 * picked + 0.15 * orders - days / 100 - 1.5), 6 * np.sqrt(spend)
    revenue = rng.binomial(1, chance) * rng.gamma(3, basket / 3)
    covariates = {"recency": days, "frequency": orders, "spend": spend}
    return People(covariates, 0.15 + 0.55 * picked, revenue, chance * basket / 10)


def stores(rng: np.random.Generator, n: int, count: int = 40) -> People:
    """Stores of unequal size are treated whole, and share two covariates and a shock."""
    store = rng.choice(count, n, p=rng.dirichlet(np.full(count, 3)))
    a, b, shock = rng.standard_normal((3, count))[:, store]
    c = rng.standard_normal(n)
    return People(numbered(a, b, c), expit(0.6 * a - 0.3 * b - 0.4), rng.normal(a + b / 2 + c + shock), 1.0, store)


# Each design's people, the rows in a study, and the number of studies.
Designs = dict[str, tuple[Callable[[np.random.Generator, int], People], int, int]]
AUDIT: Designs = {
    "Straight lines": (straight, 2_000, 200),
    "Straight lines, conversions": (partial(straight, converts=True), 2_000, 200),
    "Straight lines, 100 rows": (straight, 100, 200),
    "Straight lines, 300 rows": (straight, 300, 200),
    "Straight lines, 100,000 rows": (straight, 100_000, 30),
    "Kang–Schafer": (partial(kang_schafer, disguised=False), 1_000, 200),
    "Kang–Schafer, transformed": (partial(kang_schafer, disguised=True), 1_000, 200),
    "Hainmueller, separated, linear": (partial(hainmueller, error="narrow", curvature="none"), 1_500, 200),
    "Hainmueller, separated, curved": (partial(hainmueller, error="narrow", curvature="strong"), 1_500, 200),
    "Hainmueller, mixed, mildly curved": (partial(hainmueller, error="wide", curvature="mild"), 1_500, 200),
    "Hainmueller, skewed, curved": (partial(hainmueller, error="skewed", curvature="strong"), 1_500, 200),
    **{f"Setoguchi {name}": (partial(setoguchi, scenario=name), 1_000, 200) for name in SCENARIOS},
    "Busso": (busso, 500, 200),
    "Product of two numbers": (partial(product, flags=False), 2_000, 200),
    "Product of two flags": (partial(product, flags=True), 2_000, 200),
    "Product of three numbers": (triple, 2_000, 200),
    "Top decile of spend": (partial(top_decile, logged=False), 5_000, 200),
    "Top decile, spend logged": (partial(top_decile, logged=True), 5_000, 200),
    "Lognormal spend": (partial(long_tail, logged=False), 5_000, 200),
    "Lognormal spend, logged": (partial(long_tail, logged=True), 5_000, 200),
    "Recent and frequent": (recent_and_frequent, 10_000, 200),
    "Scores with a ceiling": (ceiling, 100_000, 30),
    "U-shaped confounder": (u_shape, 2_000, 200),
    "40 stores": (stores, 800, 200),
}
# Here the default model is right, and overlap is fair.
CORRECT = [name for name in AUDIT if name.startswith("Straight") and not name.endswith(" 100 rows")]
CORRECT += ["Setoguchi A", "Lognormal spend, logged"]


def make(
    name: str, seed: int, studies: int | None = None, listed: Designs = AUDIT
) -> tuple[pd.DataFrame, float, float]:
    """A table with study, z, y, perhaps cluster, and the covariates; the true ATT; and the true ATE."""
    draw, rows, usual = listed[name]
    rng, parts = np.random.default_rng([seed, list(listed).index(name)]), []
    for study in range(studies or usual):
        people = draw(rng, rows)
        lots = rng.random(rows)
        z = np.int64((lots if people.cluster is None else lots[people.cluster]) < people.score)
        columns = {"study": study, "z": z, "y": people.untreated + z * people.effect, **people.covariates}
        parts.append(pd.DataFrame(columns | ({} if people.cluster is None else {"cluster": people.cluster})))
    everyone = draw(rng, POPULATION if np.ndim(people.effect) else rows)
    effect = np.broadcast_to(everyone.effect, everyone.score.shape)
    return pd.concat(parts, ignore_index=True), np.average(effect, weights=everyone.score), effect.mean()

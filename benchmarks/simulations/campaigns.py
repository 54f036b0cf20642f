"""More simulated studies for trust.py, with the awkward columns and targeting of real customer tables."""

from functools import partial

import designs
import numpy as np
from designs import People, numbered
from scipy.special import expit


def seasons(rng: np.random.Generator, n: int) -> People:
    """Both the campaign and sales peak twice a year."""
    day, size = rng.integers(1, 366, n), rng.standard_normal(n)
    wave = np.sin(day / 365 * 4 * np.pi)
    return People({"day": day, "size": size}, expit(0.6 * wave + 0.3 * size - 1), rng.normal(wave + size), 0.5)


def basket(rng: np.random.Generator, n: int) -> People:
    """What matters is spend for each visit, which is not a column."""
    visits = 1 + rng.poisson(4, n)
    each = rng.lognormal(3, 0.6, n)
    covariates = {"spend": visits * each, "visits": visits, "age": rng.integers(18, 80, n)}
    return People(covariates, expit(np.log(each) - 3.8), rng.gamma(5, each / 5), 2.0)


def regions(rng: np.random.Generator, n: int, count: int) -> People:
    """Some regions target the young, and sell more to them. The others do the opposite."""
    region, age = rng.integers(count, size=n), rng.standard_normal(n)
    liking = np.where(region % 2, age, -age)
    covariates = {"region": np.char.add("r", region.astype(str)), "age": age}
    return People(covariates, expit(0.5 * liking - 0.5), rng.normal(0.5 * liking + region / count), 1.0)


def cells(rng: np.random.Generator, n: int) -> People:
    """Channel and tier confound only in certain pairs."""
    channel, tier, x = rng.integers(4, size=n), rng.integers(3, size=n), rng.standard_normal(n)
    favoured = (channel + tier) % 3 == 0
    covariates = {"channel": np.char.add("c", channel.astype(str)), "tier": np.char.add("t", tier.astype(str)), "x": x}
    return People(covariates, expit(favoured + 0.3 * x - 1), rng.normal(favoured + x), 1.0)


def wide(rng: np.random.Generator, n: int) -> People:
    """Of 40 covariates, the last three confound in ways that have no slope."""
    x = rng.standard_normal((40, n))
    hidden = np.abs(x[37]) + 0.5 * x[38] * x[39]
    lines = np.cos(np.arange(40) * 2.0)[:30] @ x[:30]
    return People(numbered(*x), expit(0.12 * lines + 0.5 * hidden - 1), rng.normal(0.3 * lines + 0.7 * hidden), 1.0)


def model_score(rng: np.random.Generator, n: int) -> People:
    """The campaign went mostly to the fifth that a model of six covariates scored highest."""
    x = rng.standard_normal((6, n))
    scored = x.sum(axis=0) / np.sqrt(6)
    return People(numbered(*x), np.where(scored > 0.84, 0.7, 0.1), rng.gamma(4, np.exp(2 + scored / 2) / 4), 1.0)


def cliff(rng: np.random.Generator, n: int) -> People:
    """All whom that model scored highest are treated, and they buy more. No method can know by how much."""
    x = rng.standard_normal((6, n))
    top = x.sum(axis=0) / np.sqrt(6) > 1.5
    return People(numbered(*x), np.where(top, 1, 0.3), rng.normal(x[0] + top), 1.0)


def either(rng: np.random.Generator, n: int) -> People:
    """The lapsed and the new both get the offer, and both buy less."""
    days, tenure, x = rng.exponential(50, n), rng.uniform(0, 60, n), rng.standard_normal(n)
    picked = (days > 90) | (tenure < 6)
    covariates = {"recency": days, "tenure": tenure, "x": x}
    return People(covariates, np.where(picked, 0.65, 0.15), rng.normal(x - picked - days / 100), 0.5)


def rare_offer(rng: np.random.Generator, n: int) -> People:
    """About 2% are treated and 5% convert."""
    spend, x = rng.lognormal(3, 1.2, n) * (rng.random(n) < 0.6), rng.standard_normal(n)
    chance = expit(0.5 * np.log1p(spend) + 0.3 * x - 4.3)
    draw = rng.random(n)
    return People(
        {"spend": spend, "x": x}, 0.4 * chance, 1.0 * (draw < chance), 1.0 * (chance <= draw) * (draw < 1.3 * chance)
    )


def placeholders(rng: np.random.Generator, n: int) -> People:
    """An unknown age is stored as -999, and cities range from large to all but empty."""
    age, unknown = rng.normal(45, 12, n), rng.random(n) < 0.06
    city = np.minimum(rng.zipf(1.6, n), 40)
    pull = np.where(unknown, 0.5, (age - 45) / 12) + 0.3 * np.sin(city)
    covariates = {"age": np.where(unknown, -999, age), "city": np.char.add("c", city.astype(str))}
    return People(covariates, expit(0.6 * pull - 0.7), rng.normal(pull), 1.0)


def uneven_effect(rng: np.random.Generator, n: int) -> People:
    """The untreated outcome is a straight line, and the effect is not."""
    a, b = rng.standard_normal((2, n))
    return People(numbered(a, b), expit(np.abs(a) + 0.4 * b - 1.2), rng.normal(a + b), a * a)


def faint(rng: np.random.Generator, n: int) -> People:
    """Each of twelve covariates bends a little, in the treatment and in the outcome."""
    x = rng.standard_normal((12, n))
    bends = (np.minimum(x * x, 4) - 0.92).sum(axis=0)
    return People(numbered(*x), expit(0.07 * bends + 0.3 * x[0] - 0.5), rng.normal(0.06 * bends + x[0] + x[1]), 1.0)


def nearly_random(rng: np.random.Generator, n: int) -> People:
    """The default model is right, while the outcome is curved and skewed."""
    x = rng.standard_normal((8, n))
    mean = np.exp(0.5 * x[0] + 0.3 * x[1] * x[2].clip(-1, 1)) + (x[3] > 1)
    return People(numbered(*x), expit(0.3 * x[0] - 0.2 * x[3] - 0.5), rng.gamma(2, mean / 2), 0.3)


AUDIT: designs.Designs = {
    "Seasons": (seasons, 3_000, 100),
    "Spend for each visit": (basket, 4_000, 100),
    "Slopes by 4 regions": (partial(regions, count=4), 3_000, 100),
    "Slopes by 20 regions": (partial(regions, count=20), 3_000, 100),
    "Channel and tier": (cells, 3_000, 100),
    "40 covariates": (wide, 3_000, 100),
    "Top fifth by a model's score": (model_score, 5_000, 100),
    "All of the top are treated": (cliff, 3_000, 100),
    "Lapsed or new": (either, 4_000, 100),
    "Rare offer, rare conversions": (rare_offer, 20_000, 100),
    "Placeholders and rare levels": (placeholders, 3_000, 100),
    "Curved effect": (uneven_effect, 2_000, 100),
    "Many faint curves": (faint, 4_000, 100),
    "Right model, curved outcome": (nearly_random, 2_000, 100),
}
CORRECT = ["Right model, curved outcome"]
make = partial(designs.make, listed=AUDIT)

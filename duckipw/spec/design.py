"""The arms and the terms of a model, as SQL expressions over the user's table."""

from dataclasses import dataclass
from functools import cached_property

from duckipw.quoting import literal

DENSE_LEVELS = 16  # up to here, 0/1 columns are faster than sums by level code
MISSING = "(missing)"


@dataclass(frozen=True)
class Arms:
    labels: tuple[str, ...]  # the control first
    sql: str  # a row's index in `labels`, or -1 if it has no treatment value
    treated: int | None  # None with three arms or more, unless one was named
    counts: tuple[int, ...]
    rows_without: int

    @property
    def rows(self) -> int:
        return sum(self.counts) + self.rows_without


@dataclass(frozen=True)
class Term:
    """One coefficient. The model sees (value - centre) * factor, and 0 where the value is missing."""

    covariate: str
    level: str | None = None
    kind: str = "continuous"  # or intercept, binary, level, arm
    position: int = 0  # in the user's order: of two redundant terms, the later is dropped
    value: str = "1"
    centre: float = 0.0
    factor: float = 1.0
    spread: float = 1.0  # this and the next three describe the value as the model sees it
    reach: float = 0.0  # the largest distance from 0 of a continuous term
    kurtosis: float = 3.0
    high: float = 1.0  # a two-valued term is 0 or this
    missing_term: int | None = None  # the indicator of this term's missing values
    other_level: str | None = None  # of a category with two
    shown: bool = True  # in the balance table
    derived: bool = False  # from other terms, as a spline's and an interaction's are

    @property
    def sql(self) -> str:
        centred = f"{self.value} - {literal(self.centre)}" if self.centre else self.value
        scaled = f"({centred}) * {literal(self.factor)}" if self.factor != 1 else centred
        return f"coalesce({scaled}, 0)" if self.missing_term is not None else scaled

    @property
    def is_covariate(self) -> bool:
        """Whether it is a covariate's own value, and not made from other terms."""
        return self.level is None and not self.derived

    @property
    def name(self) -> str:
        return self.covariate if self.level is None else f"{self.covariate} = {self.level}"

    @property
    def is_indicator(self) -> bool:
        return self.kind in ("binary", "level") and self.high > 0


@dataclass(frozen=True)
class Category:
    """A covariate whose levels are the terms first, first + 1 and so on; None is the missing level."""

    value: str
    levels: tuple[str | None, ...]
    first: int

    @property
    def terms(self) -> range:
        return range(self.first, self.first + len(self.levels))


@dataclass(frozen=True)
class Design:
    """Terms stand in this order: intercept, numeric, levels of small categories, levels of large ones."""

    terms: tuple[Term, ...]
    categories: tuple[Category, ...]
    looks_up: bool = False  # a covariate calls a macro that reads another table

    @cached_property
    def numeric(self) -> range:
        return range(1, self.categories[0].first if self.categories else len(self.terms))

    @cached_property
    def dense(self) -> int:
        """How many terms the solver holds as columns."""
        large = [category.first for category in self.categories if len(category.levels) > DENSE_LEVELS]
        return min(large, default=len(self.terms))

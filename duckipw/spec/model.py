"""A fit as data: the request, the terms that it makes of its table, and its nuisance models."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

from duckipw.methods import Method
from duckipw.quoting import identifier
from duckipw.spec.columns import Column, missing_as_zero
from duckipw.spec.design import Arms, Category, Design
from duckipw.spec.dialect import Dialect
from duckipw.spec.estimands import ESTIMANDS, MAIN_ESTIMANDS, populations
from duckipw.spec.flaws import Flaw
from duckipw.spec.nuisance import Nuisance, OutcomeModel, Propensity
from duckipw.spec.request import Request
from duckipw.spec.scoring import Scoring

PROPENSITY = 0  # a nuisance model's id is its place in the list


@dataclass(frozen=True)
class Roles:
    treatment: Column
    outcomes: tuple[Column, ...]
    by: tuple[Column, ...]
    key: tuple[Column, ...]
    cluster: tuple[Column, ...]
    sample_weight: Column | None
    score: Column | None
    covariates: tuple[Column, ...]  # the table's columns that the covariates read
    frequency: Column | None = None
    baselines: tuple[Column, ...] = ()
    in_trial: Column | None = None
    read: tuple[Column, ...] = ()  # the table's columns that the other roles' expressions read

    def stored(self, columns: Iterable[Column]) -> list[Column]:
        """The table's columns behind these, each once."""
        behind = ([c] if c.is_stored else [part for part in self.read if part.name in c.reads] for c in columns)
        return list({column.name: column for parts in behind for column in parts}.values())

    def measured(self, missing_outcome: str | None) -> tuple[Column, ...]:
        """The outcomes or, under the same names, their changes from the baselines."""
        value = missing_as_zero if missing_outcome == "zero" else str
        changes = (
            Column(y.name, f"({value(y.as_number)} - {value(b.as_number)})", "DOUBLE", y.reads + b.reads)
            for y, b in zip(self.outcomes, self.baselines, strict=False)
        )
        return tuple(changes) or self.outcomes

    @property
    def computed_outcomes(self) -> list[Column]:
        """The outcomes and baselines that are expressions."""
        return [column for column in self.outcomes + self.baselines if not column.is_stored]

    @property
    def unit(self) -> tuple[Column, ...]:
        """What names the independent unit: the cluster, else the key within its group. Empty if only the row does."""
        return self.cluster or (self.key and self.by + self.key)

    @property
    def inputs(self) -> list[Column]:
        """The columns whose change makes the fit stale."""
        optional = [column for column in (self.sample_weight, self.frequency, self.score, self.in_trial) if column]
        columns = [self.treatment, *self.covariates, *self.by, *self.key, *self.cluster, *optional]
        return self.stored(columns)

    @property
    def columns(self) -> list[Column]:
        """All of the table's that the fit reads."""
        return [*self.inputs, *self.stored(self.outcomes + self.baselines)]


@dataclass(frozen=True)
class Model:
    request: Request
    roles: Roles
    arms: Arms
    design: Design
    nuisances: tuple[Nuisance, ...]
    token: str
    row_id: str | None
    groups: int = 1
    has_null_group: bool = False  # without one, the join to the groups is several times quicker
    clusters: int = 0
    frequency_total: int = 0
    all_scored: bool = True
    table_name: str = ""
    canary: int | None = None  # see compile/fingerprints.py; None where the engine's hash never changes
    fingerprint: Mapping[str, float] = field(default_factory=dict)
    settings: Mapping[str, str] = field(default_factory=dict)  # see frame/settings.py
    curves: tuple[str, ...] = ()  # the further terms of the bias check, as SQL over sql/rows/units.sql
    flaws: tuple[Flaw, ...] = ()
    reads_once: bool = False  # whether a query holds the rows, and does not scan them for each step
    only_estimand: str | None = None  # where the design has no other
    table_rows: int | None = None  # the user's, where a design fits rows of its own making
    details: Mapping[str, Any] = field(default_factory=dict)  # a design's own, as JSON holds them
    scores: tuple[Scoring, ...] = ()  # how the predictions are computed, if they are not stored columns

    @property
    def propensity(self) -> Propensity:
        propensity = self.nuisances[PROPENSITY]
        assert isinstance(propensity, Propensity)
        return propensity

    @property
    def method(self) -> Method:
        return self.propensity.method

    @property
    def outcome_models(self) -> list[OutcomeModel]:
        return [nuisance for nuisance in self.nuisances if isinstance(nuisance, OutcomeModel)]

    @property
    def first_blocks(self) -> list[int]:
        """The number of each nuisance model's first block of coefficients."""
        return [0, *accumulate(nuisance.method.blocks for nuisance in self.nuisances[:-1])]

    def populations(self, estimands: Sequence[str]) -> list[dict[str, Any]]:
        return [found._asdict() for found in populations(self.method.arms) if found.estimand in estimands]

    @property
    def estimands(self) -> tuple[str, ...]:
        has_one = self.request.balancing or self.request.in_trial or self.only_estimand
        return (self.default_estimand,) if has_one else ESTIMANDS

    @property
    def main_estimands(self) -> tuple[str, ...]:
        return self.estimands if len(self.estimands) == 1 else MAIN_ESTIMANDS

    @property
    def default_estimand(self) -> str:
        return self.request.estimand or self.only_estimand or ("ATT" if self.arms.treated else "ATE")

    @property
    def modelled_outcomes(self) -> tuple[Column, ...]:
        return self.roles.measured(self.request.missing_outcome) if self.request.outcome_model is not None else ()

    def written(self, stem: str) -> str:
        """The name of a column that this fit writes."""
        return written_name(stem, self.request)

    @property
    def written_stems(self) -> list[str]:
        return [stem for nuisance in self.nuisances for stem in nuisance.stems]

    @property
    def owned_stems(self) -> list[str]:
        """All that the fit writes, less a score column that the user supplied under the same name."""
        supplied = self.roles.score and self.roles.score.name.lower() == self.written("score").lower()
        return self.written_stems[1:] if supplied else self.written_stems

    def read(self, stem: str) -> str:
        """A prediction, as SQL over the user's table."""
        return identifier(self.written(stem))

    @property
    def weight_sql(self) -> str:
        """A row's weight in a sum: its sampling weight, for each row that it stands for."""
        return " * ".join(c.as_number for c in (self.roles.sample_weight, self.roles.frequency) if c) or "1e0"

    @property
    def represented_rows(self) -> int:
        return self.frequency_total or self.arms.rows

    def unit_sql(self, row: str) -> str:
        """A hash of the independent unit."""
        # hash(a, b) alone mixes its arguments too weakly to draw from.
        return f"hash(hash({', '.join(column.identity() for column in self.roles.unit) or row}))"

    def groups_sql(self, groups: str, where: str = "", slopes: str | None = None) -> tuple[str, str]:
        """A relation of the groups that clashes with no column of the user's, and its join condition."""
        by, same = list(enumerate(self.roles.by)), "IS NOT DISTINCT FROM" if self.has_null_group else "="
        keys = ", ".join(f"by_{k} AS _ipw_by_{k}" for k, _ in by)
        if slopes:
            keys, groups = f"{keys}, slopes.*", f"{groups} JOIN {slopes} AS slopes ON _ipw_sloped = group_id"
        return (
            f"(SELECT group_id AS _ipw_group, n_rows AS _ipw_rows, {keys} FROM {groups}{where}) AS _ipw_groups",
            " AND ".join(f"{column.identity()} {same} {column.identity(f'_ipw_by_{k}')}" for k, column in by),
        )


def written_name(stem: str, request: Request) -> str:
    return f"ipw_{stem}_{request.name}" if request.name else f"ipw_{stem}"


def level_term_sql(category: Category, dialect: Dialect) -> str:
    """The index of the term that is 1 in a row."""
    present = [level for level in category.levels if level is not None]
    index = dialect.level_index(category.value, present)
    return f"{category.first} + " + (f"coalesce({index}, {len(present)})" if None in category.levels else index)


def unit_term_sql(design: Design, j: int) -> str:
    """Term j, over the columns of sql/rows/units.sql."""
    levels = (f"CAST(level_{c} = {j} AS DOUBLE)" for c, category in enumerate(design.categories) if j in category.terms)
    return next(levels, f"x_{j}")

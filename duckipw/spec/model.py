"""A request bound to its table: what each role reads, and which columns the fit writes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from duckipw.engines.base import Dialect
from duckipw.formula import Value
from duckipw.methods import Method, method_for
from duckipw.quoting import identifier
from duckipw.spec.columns import Column
from duckipw.spec.design import Arms, Category, Design
from duckipw.spec.estimands import ESTIMANDS, MAIN_ESTIMANDS
from duckipw.spec.request import Request

# The models of one fit, by id. The outcomes' follow: see `Model.outcome_model_id`.
PROPENSITY, CENSORING, FIRST_OUTCOME = range(3)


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

    @property
    def unit(self) -> tuple[Column, ...]:
        """What names the independent unit: the cluster, else the key within its group. Empty if only the row does."""
        return self.cluster or (self.key and self.by + self.key)

    @property
    def inputs(self) -> list[Column]:
        """The columns whose change makes the fit stale."""
        optional = [column for column in (self.sample_weight, self.score) if column]
        columns = [self.treatment, *self.covariates, *self.by, *self.key, *self.cluster, *optional]
        return list({column.name: column for column in columns}.values())


@dataclass(frozen=True)
class Model:
    request: Request
    roles: Roles
    arms: Arms
    design: Design
    token: str
    row_id: str | None
    groups: int = 1
    has_null_group: bool = False  # without one, the join to the groups is several times quicker
    clusters: int = 0
    all_scored: bool = True
    table_name: str = ""
    canary: int | None = None  # the value of slots.CANARY in the version that hashed the rows, if versions may differ

    @cached_property
    def method(self) -> Method:
        """Supplied and learned scores have the link's shape, and no equations."""
        request, arms = self.request, len(self.arms.labels)
        return method_for(request.method, request.estimand, arms) if request.parametric else Method(arms)

    @property
    def estimands(self) -> tuple[str, ...]:
        return (self.default_estimand,) if self.request.balancing else tuple(ESTIMANDS)

    @property
    def main_estimands(self) -> tuple[str, ...]:
        return self.estimands if self.request.balancing else MAIN_ESTIMANDS

    @property
    def shares_odds(self) -> bool:
        """Whether the ATT's, ATE's and ATU's weights are all sums of 1 and the odds, so one scan audits all."""
        request = self.request
        return self.method.arms == 2 and not (request.balancing or request.cap or request.censored)

    @property
    def default_estimand(self) -> str:
        return self.request.estimand or ("ATT" if self.arms.treated else "ATE")

    @property
    def modelled_outcomes(self) -> tuple[Column, ...]:
        return self.roles.outcomes if self.request.outcome_model is not None else ()

    def outcome_model_id(self, outcome: Value, arm: int) -> Value:
        """`outcome` is a place in `modelled_outcomes`."""
        return FIRST_OUTCOME + arm + self.method.arms * outcome

    @property
    def score_says_all(self) -> bool:
        """Whether both arms' probabilities follow from ipw_score."""
        return self.method.arms == 2 and self.method.sums_to_one and not self.request.clip

    def written(self, stem: str) -> str:
        """The name of a column that this fit writes."""
        return written_name(stem, self.request)

    @property
    def written_stems(self) -> list[str]:
        arms = range(self.method.arms)
        stems = ["score", *([] if self.score_says_all else [f"arm_{a}" for a in arms])]
        stems += ["link"] * self.method.needs_eta + ["observed"] * self.request.censored
        return stems + [outcome_stem(k, a) for k in range(len(self.modelled_outcomes)) for a in arms]

    @property
    def owned_stems(self) -> list[str]:
        """All that the fit writes, less a score column that the user supplied under the same name."""
        supplied = self.roles.score and self.roles.score.name.lower() == self.written("score").lower()
        return self.written_stems[1:] if supplied else self.written_stems

    def read(self, stem: str) -> str:
        return identifier(self.written(stem))

    @property
    def weight_sql(self) -> str:
        return self.roles.sample_weight.as_number if self.roles.sample_weight else "1e0"

    @property
    def observed_sql(self) -> str:
        return f"{self.roles.outcomes[0].without_nan} IS NOT NULL"

    def unit_sql(self, row: str) -> str:
        """A hash of the independent unit."""
        # hash(a, b) alone mixes its arguments too weakly to draw from.
        return f"hash(hash({', '.join(column.sql for column in self.roles.unit) or row}))"

    def groups_sql(self, groups: str, where: str = "", slopes: str | None = None) -> tuple[str, str]:
        """A relation of the groups that clashes with no column of the user's, and its join condition."""
        by, same = list(enumerate(self.roles.by)), "IS NOT DISTINCT FROM" if self.has_null_group else "="
        keys = ", ".join(f"by_{k} AS _ipw_by_{k}" for k, _ in by)
        if slopes:
            keys, groups = f"{keys}, slopes.*", f"{groups} JOIN {slopes} AS slopes ON _ipw_sloped = group_id"
        return (
            f"(SELECT group_id AS _ipw_group, n_rows AS _ipw_rows, {keys} FROM {groups}{where}) AS _ipw_groups",
            " AND ".join(f"{column.sql} {same} _ipw_by_{k}" for k, column in by),
        )


def outcome_stem(outcome: int, arm: int) -> str:
    return f"outcome_{outcome}_{arm}"


def written_name(stem: str, request: Request) -> str:
    return f"ipw_{stem}_{request.name}" if request.name else f"ipw_{stem}"


def level_term_sql(category: Category, dialect: Dialect) -> str:
    """The index of the term that is 1 in a row."""
    present = [level for level in category.levels if level is not None]
    index = dialect.level_index(category.value, present)
    return f"{category.first} + " + (f"coalesce({index}, {len(present)})" if None in category.levels else index)

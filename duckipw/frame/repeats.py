"""Find rows that a join has repeated: an identifier whose repeats agree in every fitted column.

Each copy counts as a new customer, so the interval is too narrow and the total too large.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from duckipw.engines.base import Engine
from duckipw.frame.profile import IDENTIFIER_NAME
from duckipw.quoting import identifier
from duckipw.spec import columns
from duckipw.spec.columns import Column
from duckipw.spec.model import Model, Roles

FIRST_ROWS = 500
SAMPLED_ROWS = 20_000
MAX_CANDIDATES = 4
MIN_REPEATED = 20  # fewer identifiers could agree by chance
MIN_EXTRA_SHARE = 0.02  # of the rows; fewer move a standard error by about 2% at most
MAX_DISAGREEING_SHARE = 0.01  # of the repeated identifiers, which allows for one such as 'guest'
# Rows for each identifier. Without an outcome to compare, a store whose covariates are all its own looks the same.
MAX_COPIES, MAX_COPIES_WITHOUT_OUTCOME = 100, 10


@dataclass(frozen=True)
class Repeats:
    column: str
    rows: int  # that have an identifier
    units: int  # different identifiers, within the groups of `by`
    repeated: int  # those in several rows
    disagreeing: int  # of which those whose rows differ

    @property
    def copies(self) -> float:
        """Rows for each identifier, on average."""
        return self.rows / max(self.units, 1)


def find_repeats(engine: Engine, roles: Roles, rows: int) -> Repeats | None:
    """A clean table costs a look at its first rows, and a scan of two columns for each that is unique in them."""
    optional = [column for column in (roles.sample_weight, roles.score) if column]
    fitted = [roles.treatment, *roles.outcomes, *roles.covariates, *optional]
    most = MAX_COPIES if roles.outcomes else MAX_COPIES_WITHOUT_OUTCOME
    step, telling = max(rows // SAMPLED_ROWS, 1), (*roles.outcomes, *roles.covariates, roles.treatment)[:1]

    def is_join(found: Repeats) -> bool:
        is_common = found.repeated >= MIN_REPEATED and found.rows - found.units >= MIN_EXTRA_SHARE * found.rows
        return is_common and found.copies <= most and found.disagreeing <= MAX_DISAGREEING_SHARE * found.repeated

    for column in _candidates(engine, roles, fitted):
        # From the cheapest look to the exact one. One column usually shows that the rows differ.
        for compared, every in dict.fromkeys([(telling, step), (tuple(fitted), step), (tuple(fitted), 1)]):
            if not is_join(found := _count(engine, column, roles.by, compared, every)):
                break
        else:
            return None if _is_clustered(engine, roles, found) else found
    return None


def repeating_groups(engine: Engine, model: Model, found: Repeats) -> tuple[int, ...]:
    """The groups of `by` that hold the repeats. They have been saved."""
    if not model.roles.by:
        return (0,)
    column, (groups, on) = identifier(found.column), model.groups_sql(engine.side("groups"))
    repeating = engine.rows(
        f"""SELECT _ipw_group FROM {engine.table} JOIN {groups} ON {on} GROUP BY _ipw_group
        HAVING count({column}) - count(DISTINCT {column}) >= {MIN_EXTRA_SHARE} * count(*)"""
    )
    return tuple(sorted(group for (group,) in repeating))


def _candidates(engine: Engine, roles: Roles, fitted: Sequence[Column]) -> list[Column]:
    """The columns that could be identifiers, and whose repeats among the first rows agree."""
    types = engine.columns(f"SELECT * FROM {engine.table}")
    unique = roles.key if len(roles.key) == 1 and not roles.cluster else ()
    named, unnamed = [], []
    for column in (columns.require(types, name, "column") for name in types):
        if column in (*roles.by, *unique) or column.name.lower().startswith("_ipw_"):
            continue
        if IDENTIFIER_NAME.search(column.name) and (column.is_number or column.is_text):
            named.append(column)
        elif column not in fitted and (column.is_integer or column.is_text):
            unnamed.append(column)
    if not (listed := named + unnamed):
        return []
    identities = [f"CASE WHEN {column.sql} IS NOT NULL THEN {_hash([column, *roles.by])} END" for column in listed]
    first = engine.rows(f"SELECT {_hash(fitted)}, {', '.join(identities)} FROM {engine.table} LIMIT {FIRST_ROWS}")

    def agrees(k: int) -> bool:
        variants = Counter(identity for _, identity in {(row[0], row[k]) for row in first} if identity is not None)
        return sum(count > 1 for count in variants.values()) <= MAX_DISAGREEING_SHARE * len(variants)

    return [column for k, column in enumerate(listed, 1) if agrees(k)][:MAX_CANDIDATES]


def _count(engine: Engine, column: Column, by: Sequence[Column], compared: Sequence[Column], every: int) -> Repeats:
    """Of one identifier in `every`, with all of its rows."""
    row = _hash(compared)
    drawn = f" AND {_hash([column])} % {every} = 0" * (every > 1)
    (counts,) = engine.rows(
        f"""SELECT sum(n), count(*), count_if(n > 1), count_if(differs) FROM (
            SELECT count(*) AS n, min({row}) <> max({row}) AS differs FROM {engine.table}
            WHERE {column.sql} IS NOT NULL{drawn} GROUP BY {", ".join(each.sql for each in (column, *by))})"""
    )
    return Repeats(column.name, *(int(count or 0) for count in counts))


def _is_clustered(engine: Engine, roles: Roles, found: Repeats) -> bool:
    """Whether cluster names this identifier, or another for the same units."""
    if not roles.cluster:
        return False
    identity = ", ".join(dict.fromkeys(column.sql for column in roles.cluster + roles.by))
    ((clusters,),) = engine.rows(f"SELECT count(*) FROM (SELECT DISTINCT {identity} FROM {engine.table})")
    return clusters == found.units or found.column in [column.name for column in roles.cluster]


def _hash(listed: Sequence[Column]) -> str:
    return f"hash({', '.join(column.sql for column in listed)})"

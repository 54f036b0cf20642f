"""Bind a request to its table, and refuse what cannot be fitted before anything is written."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from duckipw import limits
from duckipw.engines.base import Engine
from duckipw.errors import InputError, listing
from duckipw.frame.collations import foldings
from duckipw.frame.covariates import Covariates, read_column, read_covariates
from duckipw.frame.flaws import find_flaws
from duckipw.frame.profile import Profiler
from duckipw.frame.settings import behind_outcomes
from duckipw.frame.terms import build_design
from duckipw.frame.treatment import read_arms
from duckipw.frame.trial import treatment_in_trial, with_trial
from duckipw.frame.values import check_values, count_represented
from duckipw.methods import OUTCOME_MODELS, Logit, Method, method_for
from duckipw.spec import columns
from duckipw.spec.columns import Column
from duckipw.spec.design import Arms
from duckipw.spec.model import Model, Roles, written_name
from duckipw.spec.nuisance import Censoring, Nuisance, OutcomeModel, Propensity
from duckipw.spec.request import Request

RESERVED_PREFIX = "_ipw_"


def read_roles(engine: Engine, request: Request) -> tuple[Roles, Covariates, list[str]]:
    """The columns in each role, the covariates, and the names of all columns."""
    types = engine.columns(f"SELECT * FROM {engine.table}")
    for name in types:
        if name.lower().startswith(RESERVED_PREFIX):
            raise InputError(
                f"The column {name!r} starts with {RESERVED_PREFIX}, as duckipw's own names do. Rename it."
            )
    covariates = read_covariates(engine, types, request)
    roles = _roles(engine, types, request, covariates.reads)
    _check_roles(roles, request)
    return _with_foldings(engine, roles), covariates, list(types)


def bind(engine: Engine, request: Request, own: tuple[Arms, Nuisance] | None = None) -> Model:
    """`own` has the arms and the treatment's model, where a design has read them itself."""
    roles, covariates, names = read_roles(engine, request)
    arms = own[0] if own else read_arms(engine, treatment_in_trial(engine, roles), request)
    total = count_represented(engine, roles.frequency)
    if roles.score and len(arms.labels) > 2:
        raise InputError("score supplies the probability of one arm, so it needs two arms. Leave it out.")
    row_id = engine.dialect.row_id(names)
    profiler = Profiler(engine, arms.rows, row_id, roles.frequency, total, roles.inputs)
    design = build_design(profiler, covariates, arms if request.censored else None)
    model = Model(
        request, roles, arms, design, own[1:] if own else _nuisances(request, roles, arms), engine.token, row_id
    )
    check_values(engine, model)
    model = replace(model, frequency_total=total, settings=behind_outcomes(engine, roles))
    _check_key(engine, model)
    groups, has_null_group = _save_groups(engine, roles)
    model = replace(model, groups=groups, has_null_group=has_null_group, clusters=_count_clusters(engine, roles))
    coefficients = len(design.terms) * model.method.blocks
    if request.parametric and model.groups * coefficients**2 > limits.MAX_STORED_CELLS:
        raise InputError(
            f"{model.groups:,} models of {coefficients:,} coefficients pass the limit of "
            f"{limits.MAX_STORED_CELLS:,} on models x coefficients squared. Pool levels, or use fewer groups or arms."
        )
    return replace(model, flaws=tuple(find_flaws(profiler, model)))


def _nuisances(request: Request, roles: Roles, arms: Arms) -> tuple[Nuisance, ...]:
    """Supplied and learned scores have the logistic link's shape, and no equations."""
    count = len(arms.labels)
    method = method_for(request.method, request.estimand, count) if request.parametric else Method(count)
    if request.auto:  # its weights have the form of entropy balancing's
        method = method_for("entropy", request.estimand, count, "auto")
    models: list[Nuisance] = [Propensity(method, request.parametric, arms.sql, request.clip)]
    if request.censored:
        models.append(Censoring(Logit(), True, f"CAST({roles.outcomes[0].without_nan} IS NOT NULL AS DOUBLE)"))
    parametric = request.parametric_outcomes
    regression = OUTCOME_MODELS[request.outcome_model]() if parametric else Method()
    absent = "0" if request.missing_outcome == "zero" else "CAST('nan' AS DOUBLE)"
    for k, outcome in enumerate(roles.measured(request.missing_outcome) if request.outcome_model is not None else ()):
        response = f"coalesce({columns.nan_as_null(outcome.as_number)}, {absent})"
        models += [OutcomeModel(regression, parametric, response, k, arm) for arm in range(count)]
    return tuple(with_trial(models, request, arms))


def _roles(engine: Engine, types: Mapping[str, str], request: Request, covariates: tuple[str, ...]) -> Roles:
    read: dict[str, Column] = {}

    def one(entry: str, role: str) -> Column:
        if role in ("key", "score", "covariate"):
            return columns.require(types, entry, role)
        column = read_column(engine, types, entry, role)
        read.update({name: columns.require(types, name, role) for name in column.reads if not column.is_stored})
        return column

    def several(names: tuple[str, ...], role: str) -> tuple[Column, ...]:
        return tuple(dict.fromkeys(one(name, role) for name in names))

    def optional(name: str | None, role: str) -> Column | None:
        return one(name, role) if name else None

    return Roles(
        treatment=one(request.treatment, "treatment"),
        outcomes=several(request.outcome, "outcome"),
        baselines=tuple(one(name, "baseline") for name in request.baseline),
        by=several(request.by, "by column"),
        key=several(request.key, "key"),
        cluster=several(request.cluster, "cluster"),
        sample_weight=optional(request.sample_weight, "sample_weight"),
        frequency=optional(request.frequency, "frequency"),
        in_trial=optional(request.in_trial, "in_trial"),
        score=optional(request.score, "score"),
        covariates=several(covariates, "covariate"),
        read=tuple(read.values()),
    )


def _with_foldings(engine: Engine, roles: Roles) -> Roles:
    found = foldings(engine, [roles.treatment, *roles.by, *roles.key, *roles.cluster])

    def folded(*listed: Column) -> tuple[Column, ...]:
        return tuple(replace(column, folding=found.get(column.name, ())) for column in listed)

    (treatment,) = folded(roles.treatment)
    return replace(
        roles, treatment=treatment, by=folded(*roles.by), key=folded(*roles.key), cluster=folded(*roles.cluster)
    )


def _check_roles(roles: Roles, request: Request) -> None:
    numbers = {role: [getattr(roles, role)] for role in ("sample_weight", "frequency", "score", "in_trial")}
    for role, used in (("outcome", roles.outcomes), ("baseline", roles.baselines), *numbers.items()):
        for column in used:
            if column and not column.is_number:
                raise InputError(f"The {role} {column.name!r} is {column.type}. Use a numeric or boolean column.")
    treatment, lone_key = [roles.treatment], roles.key if len(roles.key) == 1 else ()
    clashes: list[tuple[Sequence[Column], Sequence[Column], str]] = [
        (treatment, roles.covariates, "The treatment {} is among the covariates. Leave it out of them."),
        (roles.outcomes, roles.covariates, "The outcome {} is among the covariates, hiding its effect. Leave it out."),
        (roles.outcomes, treatment, "{} is both the treatment and an outcome. Name another outcome."),
        ([*treatment, *roles.outcomes], roles.baselines, "{} cannot also be a baseline. Name the earlier value."),
        ([*treatment, *roles.outcomes], roles.by, "{} cannot also define the groups. Leave it out of by."),
        (lone_key, roles.covariates, "The key {} is an identifier. Leave it out of the covariates."),
        (
            [roles.in_trial] if roles.in_trial else [],
            [*roles.covariates, *roles.by],
            "in_trial {} cannot also be a covariate or define the groups, or no row outside would be like one inside.",
        ),
    ]
    for these, those, message in clashes:
        for column in these:
            # An expression clashes if it reads nothing else: revenue - earlier may stand beside the covariate earlier.
            if column.reads and set(column.reads) <= {name for other in those for name in other.reads}:
                raise InputError(message.format(repr(column.name)))
    score = written_name("score", request)
    for column in roles.inputs:
        if column.name.lower() == score.lower() and (column != roles.score or request.trim or request.clip):
            raise InputError(f"The fit would both read and rewrite {score!r}. Pass name, to write another column.")


def _check_key(engine: Engine, model: Model) -> None:
    roles = model.roles
    if not roles.key or roles.cluster:
        return
    identity = ", ".join(column.sql for column in roles.by + roles.key)
    repeated = engine.rows(
        f"""SELECT count(*), CAST({roles.key[0].sql} AS VARCHAR) FROM {engine.table}
        GROUP BY {identity} HAVING count(*) > 1 LIMIT 1"""
    )
    for count, value in repeated:
        names = listing(column.name for column in roles.key)
        raise InputError(
            f"The key {names} has duplicate values{' within a group' if roles.by else ''}: {value!r} is in "
            f"{count:,} rows. If one customer has several rows, pass it as cluster instead."
        )


def _save_groups(engine: Engine, roles: Roles) -> tuple[int, bool]:
    """How many there are, and whether any has a NULL value."""
    if not roles.by:
        return 1, False
    keys = ", ".join(f"by_{k}" for k in range(len(roles.by)))
    order = ", ".join(f"by_{k} ASC NULLS LAST" for k in range(len(roles.by)))
    values = ", ".join(f"{column.sql} AS by_{k}" for k, column in enumerate(roles.by))
    values += f", {roles.frequency.as_number if roles.frequency else 1} AS copies"
    engine.save_query(
        "groups",
        f"""SELECT CAST(row_number() OVER (ORDER BY {order}) - 1 AS INTEGER) AS group_id, * FROM (
            SELECT {keys}, CAST(sum(copies) AS BIGINT) AS n_rows
            FROM (SELECT {values} FROM {engine.table}) GROUP BY {keys}
            LIMIT {limits.MAX_GROUPS + 1})""",
    )
    has_null = " OR ".join(f"by_{k} IS NULL" for k in range(len(roles.by)))
    ((count, nulls),) = engine.rows(f"SELECT count(*), count_if({has_null}) FROM {engine.side('groups')}")
    if count > limits.MAX_GROUPS:
        raise InputError(
            f"by={listing(column.name for column in roles.by)} makes more groups than the limit of "
            f"{limits.MAX_GROUPS:,}. Use a coarser column, or split the table."
        )
    return int(count), bool(nulls)


def _count_clusters(engine: Engine, roles: Roles) -> int:
    if not roles.cluster:
        return 0
    identity = ", ".join(column.sql for column in roles.cluster)
    return int(engine.rows(f"SELECT count(*) FROM (SELECT DISTINCT {identity} FROM {engine.table})")[0][0])

"""Fit the prognostic scores of the bias check, and store them for sql/diagnostics/gaps.sql."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from duckipw import limits
from duckipw.basis.curves import MAX_RAMPS, Curve, Ramp
from duckipw.basis.prognosis import Prognosis, prognosis
from duckipw.engines.base import Engine, Texts
from duckipw.fitting import studies
from duckipw.fitting.rows import Reader, joined
from duckipw.fitting.stream import Stream
from duckipw.quoting import literal
from duckipw.spec.design import Term
from duckipw.spec.model import Model, unit_term_sql

ALL_GROUPS = -1
ALWAYS_ONE = Ramp(0, 0.0, 1.0, 1.0)
GENTLE = 1e-6  # a ramp's width, over the largest size of its term


def save_prognoses(engine: Engine, model: Model) -> Model:
    """Returns the model with its curves. Every group is fitted afresh, as outcomes change apart from the rest."""
    stream = Stream(engine, model, None if model.all_scored else f"{model.read('score')} IS NOT NULL")
    counted, groups = stream.counted(), range(model.groups)
    rates = studies.keep_rates(stream, counted.counts)
    sizes = counted.counts.sum(axis=1) if counted.compact and rates.min() == 1 else None
    fitted = {name: sql for name, sql in model.propensity.columns(model.read).items() if name.startswith("fitted_")}
    rows = stream.select(groups, rates, stream.has_weight, **fitted, **studies.study_columns(model))
    by_group = engine.distributed or (model.groups > 1 and sizes is None)
    with threadpool_limits(1, "blas"):
        found = dict(engine.map_batches(rows, partial(_fit, stream.reader, list(fitted), sizes), by_group))
    found = dict(sorted(found.items()))
    slots = max((len(each.curves) for each in found.values()), default=0)
    _save_slopes(stream, found, slots)
    _save_causes(engine, model, found)
    return replace(model, curves=curves_sql(engine, model, {g: each.curves for g, each in found.items()}, slots))


def _fit(
    reader: Reader, fitted: list[str], sizes: np.ndarray | None, batches: Iterator[pa.RecordBatch]
) -> Iterator[tuple[int, Prognosis]]:
    for rows in map(joined, reader.whole_groups(batches, sizes)):
        arms, places = np.unique(rows.columns["arm"].astype(np.intp), return_inverse=True)  # a group may lack some
        if len(arms) > 1:
            rows = replace(rows, columns={**rows.columns, "arm": places})
            rows = studies.repeated(rows) if "frequency" in rows.columns else rows
            rows = rows.taken(rows.columns["arm"].argsort(kind="stable"))  # so that no regression copies its arm
            p = np.array([rows.columns[fitted[arm]] for arm in arms])
            found, among = prognosis(studies.study_of(rows, reader.design), p), np.eye(len(fitted))[:, arms]
            yield rows.group, replace(found, slopes=among @ found.slopes, noise=among @ found.noise)


def _save_slopes(stream: Stream, found: Mapping[int, Prognosis], slots: int) -> None:
    """With each outcome's sums over all rows, by which a call tells that the outcome is still the same."""
    model, design, places = stream.model, stream.model.design, studies.term_places(stream.model.design)
    shape = (model.groups, len(model.roles.outcomes), model.method.arms)
    slopes, noise, sums = np.zeros((*shape, design.dense + slots)), np.zeros((*shape, 2)), np.zeros((*shape, 2))
    for group, each in found.items():
        slopes[group][..., [*places, *range(design.dense, design.dense + len(each.curves))]] = each.slopes
        noise[group] = each.noise
    if outcomes := studies.outcome_values(model):
        weight = model.weight_sql
        summed = (f"fsum({weight} * {y}), sum({weight} * CAST({y} IS NOT NULL AS DOUBLE))" for y in outcomes)
        for group, arm, *totals in stream.engine.rows(
            f"""SELECT {stream.group} + 0, {model.arms.sql}, {", ".join(summed)}
            FROM {stream.source(range(model.groups))} GROUP BY 1, 2"""
        ):
            sums[group, :, arm] = np.reshape([total or 0 for total in totals], (-1, 2))
    ids, outcome, arm = kept = np.nonzero(np.isin(np.indices(shape)[0], list(found)))
    stream.engine.save_columns(
        "prognoses",
        {
            "group_id": ids.astype(np.int32),
            "outcome": Texts([column.name.lower() for column in model.roles.outcomes], outcome),
            "model_arm": arm.astype(np.int32),
            "slopes": slopes[kept],
            **dict(zip(("plain_noise", "weighted_noise"), noise[kept].T, strict=True)),
            **dict(zip(("outcome_sum", "outcome_weight"), sums[kept].T, strict=True)),
        },
    )


def _save_causes(engine: Engine, model: Model, found: Mapping[int, Prognosis]) -> None:
    """What a message calls each term and curve, and the one that a group's propensity model misses, if any."""
    design, places, words = model.design, studies.term_places(model.design), studies.words_of(model.design)
    chances = [Term(f"P({model.request.treatment} = {label})") for label in model.arms.labels]
    words, listed = replace(words, terms=[*words.terms, *chances]), list[tuple[int, int, str, str]]()
    for group, each in found.items():
        causes = list(map(words.cause, each.curves))
        for j in places:  # a covariate's line is part of its curve
            name = design.terms[j].covariate
            listed.append((group, j, "term", curved if (curved := words.curve_in(name)) in causes else name))
        for j, (curve, cause) in enumerate(zip(each.curves, causes, strict=True), design.dense):
            listed.append((group, j, "rule" if curve.kind == "rule" else "term", cause))
    least = min(found.values(), key=lambda each: each.p_value, default=None)
    pooled = {ALL_GROUPS: replace(least, p_value=least.p_value * len(found))} if least else {}
    for group, each in {**found, **pooled}.items():
        if each.missed and each.p_value < limits.MISFIT_P_VALUE:
            listed.append((group, -1, "misfit", words.cause(each.missed)))
    groups, terms, roles, texts = zip(*listed, strict=True) if listed else [()] * 4
    numbers = {"group_id": np.array(groups, np.int32), "term": np.array(terms, np.int32)}
    engine.save_columns("causes", numbers | {"role": Texts(roles), "cause": Texts(texts)})


def curves_sql(engine: Engine, model: Model, found: Mapping[int, list[Curve]], slots: int) -> tuple[str, ...]:
    """As SQL over `units`. One model's ramps are constants; with groups, they come from the side table ramps."""
    places = studies.term_places(model.design)
    terms = [unit_term_sql(model.design, j) for j in places]
    terms += [f"fitted_{arm}" for arm in range(model.method.arms)]
    reaches = np.full(len(terms), np.inf)
    reaches[: len(places)] = [model.design.terms[j].reach or model.design.terms[j].high for j in places]
    ramps = np.tile(np.array(ALWAYS_ONE), (model.groups, slots, MAX_RAMPS, 1))
    for group, curves in found.items():
        for k, curve in enumerate(curves):
            ramps[group, k, : len(curve.ramps)] = np.reshape(curve.ramps, (-1, len(ALWAYS_ONE)))
    columns: dict[str, np.ndarray] = {"group_id": np.arange(model.groups, dtype=np.int32)}

    def parameter(name: str, values: np.ndarray) -> str:
        if (values == values[0]).all():
            return literal(values[0].tolist())
        columns[name] = values
        return name

    def factor(k: int, f: int) -> str:
        column, start, width, floor = ramps[:, k, f].T
        used, picks = np.unique(column.astype(int), return_inverse=True)
        pick = parameter(f"column_{k}_{f}", picks.astype(np.int32))
        cases = " ".join(f"WHEN {n} THEN {terms[j]}" for n, j in enumerate(used))
        x = f"CASE {pick} {cases} END" if len(used) > 1 else terms[used[0]]
        # abs takes a quarter of the time of least and greatest, but loses the digits of a steep ramp.
        if (abs(width) > GENTLE * reaches[column.astype(int)]).all():
            form = "((abs({x} - {foot}) - abs({x} - {top})) * {slope} + {middle})"
            given = {"foot": start + floor * width, "top": start + width, "slope": 0.5 / abs(width)}
            given["middle"] = (1 + floor) / 2
        else:
            form, given = "least(greatest(({x} - {start}) / {width}, {floor}), 1)", {"start": start, "width": width}
            given["floor"] = floor
        return form.format(x=x, **{name: parameter(f"{name}_{k}_{f}", values) for name, values in given.items()})

    def by_level(k: int) -> list[str]:
        own = {group: curve.by_level for group, curves in found.items() for curve in curves[k : k + 1]}
        if not any(own.values()):
            return []
        design = model.design
        large = {
            f"level_{c}": category for c, category in enumerate(design.categories) if category.first >= design.dense
        }
        values = np.zeros((model.groups, len(design.terms)))
        values[:, next(iter(large.values())).terms] = 1
        for group, levels in own.items():
            values[group] = levels.values if levels else values[group]
        listed = parameter(f"levels_{k}", values)
        return ["(" + " + ".join(f"list_extract({listed}, {level} + 1)" for level in large) + ")"]

    sql = tuple(
        " * ".join([factor(k, f) for f in range(MAX_RAMPS) if (ramps[:, k, f] != ALWAYS_ONE).any()] + by_level(k))
        for k in range(slots)
    )
    if model.roles.by and slots:
        engine.save_columns("ramps", columns)
    return sql

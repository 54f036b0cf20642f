"""Run the detectors, and put what they find as the fit stores it."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import groupby

from duckipw.engines.base import Engine
from duckipw.frame.codes import find_codes
from duckipw.frame.outliers import EPOCH, Outlier, find_outliers, is_dated
from duckipw.frame.profile import Extent, Profiler
from duckipw.frame.repeats import find_repeats, repeating_groups
from duckipw.frame.timing import blank_among_controls, is_named_later, is_named_like_a_response
from duckipw.limits import MIN_VALUES
from duckipw.spec import columns
from duckipw.spec.flaws import FarValues, Flaw, LaterCovariate, RepeatedRows
from duckipw.spec.model import Model


def find_flaws(profiler: Profiler, model: Model) -> Iterator[Flaw]:
    """`profiler` built the design, and the groups have been saved."""
    engine, design = profiler.engine, model.design
    extents = profiler.continuous(design)
    outliers = [] if model.request.auto else find_outliers(profiler, design)  # its own terms set them apart
    if model.request.unit:
        outliers = [_in_units(engine, model, outlier) for outlier in outliers]
    for j, ends in groupby(outliers, lambda outlier: outlier.term):
        yield _far_values(list(ends), extents[j], design.terms[j].value)
    yield from find_codes(profiler, design)
    yield from _later_covariates(profiler, model)
    # A panel has already refused a unit that is twice in a period.
    repeats = None if model.request.unit else find_repeats(engine, model.roles, model.arms.rows)
    if repeats and (groups := repeating_groups(engine, model, repeats)):
        yield RepeatedRows(repeats.column, groups)


def _in_units(engine: Engine, model: Model, outlier: Outlier) -> Outlier:
    """One unit's value is as private in many rows as in one."""
    unit = columns.require(engine.columns(f"SELECT * FROM {engine.table}"), str(model.request.unit), "unit").sql
    value = model.design.terms[outlier.term].value
    counts = engine.rows(
        f"SELECT count(DISTINCT {unit}) FROM {engine.table} WHERE {outlier.condition} GROUP BY {value}"
    )
    return replace(outlier, fewest=min(counts)[0])


def _later_covariates(profiler: Profiler, model: Model) -> Iterator[LaterCovariate]:
    """Found in the table and not in the weighted rows, of which trimming would leave no trace."""
    named = {
        column.as_text if column.is_text else column.as_number: column.name
        for column in model.roles.covariates
        if is_named_like_a_response(column.name) and (column.is_number or column.is_text or column.is_temporal)
    }
    source = f"(SELECT * FROM {profiler.sampled})"
    design = model.request.design
    arm = f"CAST({model.roles.treatment.without_nan} <> 0 AS INTEGER)" if design == "dose" else model.arms.sql
    blank = blank_among_controls(profiler.engine.rows, source, arm, list(named))
    for value, name in named.items():
        # A sequence's covariates follow its earlier treatments by right.
        if value in blank or (is_named_later(name) and design != "sequence"):
            yield LaterCovariate(name, value in blank)


def _far_values(ends: Sequence[Outlier], extent: Extent, value: str) -> FarValues:
    column, values = extent.column, [each for end in ends for each in end.values]
    name = column.name if re.fullmatch(r"(?!\d)\w+|lag\(\w+(, \d+)?\)", column.name) else column.sql
    edges = {False: extent.low, True: extent.high} | {end.is_high: end.edge for end in ends}
    bounds = {end.is_high: _past(end.edge, end.cut, edges[True] - edges[False]) for end in ends}
    is_rare = min(end.fewest for end in ends) < MIN_VALUES
    if column.is_number and len(values) == 1 and values[0].is_integer() and abs(values[0]) < 1e15 and not is_rare:
        replacement = f"nullif({name}, {values[0]:.0f})"
    else:
        tests = []
        for is_high, bound in bounds.items():
            subject, limit = name if column.is_number else value, f"{bound:.15g}"
            if is_dated(column) and bound.is_integer() and -700_000 < bound < 2_900_000:  # the years 1 to 9999
                subject, limit = name, f"DATE '{EPOCH + timedelta(days=bound)}'"
            tests.append(f"{subject} {'<' if is_high else '>'} {limit}")
        replacement = f"CASE WHEN {' AND '.join(tests)} THEN {name} END"
    shown = " or ".join(end.shown for end in sorted(ends, key=lambda end: -abs(end.cut)))
    low, high = bounds.get(False, extent.low), bounds.get(True, extent.high)
    return FarValues(column.name, ends[0].term, shown, replacement, low, high, ends[0].edge, is_rare)


def _past(edge: float, cut: float, width: float) -> float:
    """A round number well inside the gap, and near enough to the other values to say nothing of the far one."""
    step = min(abs(cut - edge) / 2, width or math.inf)
    return float(round(edge + math.copysign(step, cut - edge), -math.floor(math.log10(step))))

"""From covariates to the terms of the model: missing-value indicators, levels, splines, interactions."""

from collections.abc import Iterator
from dataclasses import replace

from duckipw import limits
from duckipw.errors import InputError
from duckipw.formula import Sql, call, indicator
from duckipw.frame.covariates import Covariate, Covariates
from duckipw.frame.profile import Profiler
from duckipw.quoting import literal
from duckipw.spec.columns import nan_as_null
from duckipw.spec.design import MISSING, Arms, Category, Design, Term


def build_design(profiler: Profiler, covariates: Covariates, censored_arms: Arms | None) -> Design:
    numeric = [(k, c) for k, c in enumerate(covariates.main, 1) if not c.categorical]
    _check_size(len(numeric), 0)
    plain = [Term(c.column.name, value=c.column.as_number, position=k) for k, c in numeric]
    profiled = profiler.numbers(plain, [covariate.column for _, covariate in numeric])

    terms = [Term("(intercept)", kind="intercept", shown=False)]
    main: dict[str, Term] = {}
    for number in profiled:
        term = number.term
        if number.has_missing:  # the fingerprint lets a NULL become NaN, so the term must too
            term = replace(term, value=nan_as_null(term.value), missing_term=len(terms) + 1)
        main[term.covariate] = term
        terms.append(term)
        if number.has_missing:
            is_missing = indicator(f"({term.value}) IS NULL").text
            terms.append(Term(term.covariate, MISSING, "binary", term.position, is_missing))

    categories = {
        c.column.name: (k, c.column.as_text, _levels(profiler, c))
        for k, c in enumerate(covariates.main, 1)
        if c.categorical
    }
    derived = [term for _, c in numeric for term in _spline(profiler, c, main[c.column.name])]
    for position, (one, other) in enumerate(covariates.interactions, len(covariates.main) + 1):
        name = f"interact({one}, {other})"
        if one in main and other in main:
            derived.append(Term(name, position=position, value=f"({main[one].sql}) * ({main[other].sql})"))
        elif one in main or other in main:
            slope, category = (one, other) if one in main else (other, one)
            derived += _slopes(Term(name, position=position), main[slope], *categories[category][1:])
        else:
            parts = (f"coalesce({categories[part][1]}, {literal(MISSING)})" for part in (one, other))
            both = "concat({}, ' & ', {})".format(*parts)
            categories[name] = (position, both, profiler.levels(name, both))
    _check_size(len(terms) + len(derived) - 1, sum(len(levels) for *_, levels in categories.values()))
    terms += [replace(number.term, derived=True) for number in profiler.numbers(derived)]

    for arm, label in enumerate(censored_arms.labels[1:], 1) if censored_arms else ():
        value = indicator(f"{censored_arms and censored_arms.sql} = {arm}").text
        terms.append(Term("(treatment)", label, "arm", value=value, shown=False))
    return replace(with_levels(terms, categories), looks_up=covariates.looks_up)


def with_levels(terms: list[Term], categories: dict[str, tuple[int, str, tuple[str | None, ...]]]) -> Design:
    placed = []
    for name, (position, value, levels) in sorted(categories.items(), key=lambda item: len(item[1][2])):
        placed.append(Category(value, levels, len(terms)))
        names = [MISSING if level is None else level for level in levels]
        terms += [Term(name, level, "level", position) for level in names]
        if len(names) == 2:  # the second says it all
            terms[-2:] = replace(terms[-2], shown=False), replace(terms[-1], other_level=names[0])
    return Design(tuple(terms), tuple(placed))


def _levels(profiler: Profiler, covariate: Covariate) -> tuple[str | None, ...]:
    column = covariate.column
    # An expression that gives text, such as strftime, was written to make levels.
    is_plain_text = column.is_stored and not covariate.declared
    return profiler.levels(column.name, column.as_text, column if is_plain_text else None)


def _spline(profiler: Profiler, covariate: Covariate, linear: Term) -> Iterator[Term]:
    """The terms that turn a line into a natural cubic spline, with knots at evenly spaced quantiles."""
    if covariate.spline_terms == 1 or linear.kind == "binary":
        return
    knots = profiler.knots(replace(linear, missing_term=None).sql, covariate.spline_terms)
    x = Sql(f"({linear.sql})")

    def cubic(knot: float) -> Sql:
        beyond = [call("pow", call("greatest", x - start, 0), 3) for start in (knot, knots[-1])]
        return (beyond[0] - beyond[1]) / (knots[-1] - knot)

    for k, knot in enumerate(knots[:-2], 2):
        value = (cubic(knot) - cubic(knots[-2])).text
        yield Term(linear.covariate, f"(spline {k})", position=linear.position, value=f"({value})")


def _slopes(base: Term, slope: Term, category: str, levels: tuple[str | None, ...]) -> list[Term]:
    if len(levels) > limits.MAX_INTERACTED_LEVELS:
        raise InputError(
            f"{base.covariate} would add a slope for each of {len(levels):,} levels, past the limit of "
            f"{limits.MAX_INTERACTED_LEVELS}. Use a coarser category, or fit one model for each level with by."
        )
    return [
        replace(
            base,
            level=MISSING if level is None else level,
            value=f"({slope.sql}) * {indicator(_is_level(category, level))}",
        )
        for level in levels[1:]
    ]


def _is_level(category: str, level: str | None) -> str:
    return (
        f"{category} IS NULL" if level is None else f"encode({category}) IS NOT DISTINCT FROM encode({literal(level)})"
    )


def _check_size(numeric: int, levels: int) -> None:
    if numeric > limits.MAX_NUMERIC_TERMS:
        raise InputError(
            f"The covariates make {numeric:,} numeric terms, past the limit of {limits.MAX_NUMERIC_TERMS:,}. "
            "Use fewer; duckipw.select_covariates can choose them."
        )
    if levels > limits.MAX_LEVELS:
        raise InputError(
            f"The categorical covariates have {levels:,} levels in all, past the limit of "
            f"{limits.MAX_LEVELS:,}. Pool the rare levels, or use fewer such covariates."
        )

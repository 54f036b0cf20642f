"""Find codes that are fitted as numbers, such as a postcode: one slope through them adjusts for almost nothing."""

import re
from dataclasses import dataclass

from duckipw.frame.profile import Profiler
from duckipw.spec.design import Design

# No values can tell a store's number from its floor space, so the name decides.
LAST_WORDS = "id|key|code|cd|zip|zip ?5|zipcode|postcode|postal|fips|sku|naics|sic|mcc|dma|type|category"
THINGS = (
    "store|shop|branch|site|region|state|province|prefecture|county|country|city|district|market|territory|channel"
    "|segment|brand|product|department|industry|occupation|hospital|clinic|school|race|ethnicity|religion"
)
CODE_NAME = re.compile(rf"(.* )?({LAST_WORDS})|({THINGS})( ?(id|code|no|nbr|num|number))?")
COUNT_NAME = re.compile(r"(n|num|count|is|has) .*|.* (of|per|in|to|by|from|at|since) .*")


@dataclass(frozen=True)
class Code:
    term: int  # its place in the design
    covariate: str
    levels: int  # in a large table, those of the sample


def find_codes(profiler: Profiler, design: Design) -> list[Code]:
    """Columns of three or more whole numbers that are named like a code. `profiler` built the design."""
    named = [
        j
        for j, (column, *_) in profiler.continuous(design).items()
        if column.is_stored and column.is_number and _is_named_like_a_code(column.name)
    ]
    values = [{"x": design.terms[j].value} for j in named]
    found = profiler.aggregate(values, ["count(DISTINCT {x})", "count_if({x} <> floor({x}))"], profiler.sampled)
    return [
        Code(j, design.terms[j].covariate, levels)
        for j, (levels, fractions) in zip(named, found, strict=True)
        if not fractions
    ]


def words_of(name: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name).strip().lower()


def _is_named_like_a_code(name: str) -> bool:
    words = words_of(name)
    return bool(CODE_NAME.fullmatch(words)) and not COUNT_NAME.fullmatch(words)

"""Find codes that are fitted as numbers, such as a postcode: one slope through them adjusts for almost nothing."""

import re

from duckipw.frame.profile import Profiler
from duckipw.spec.design import Design
from duckipw.spec.flaws import NumericCode

# No values can tell a store's number from its floor space, so the name decides.
LAST_WORDS = "id|key|code|cd|zip|zip ?5|zipcode|postcode|postal|fips|sku|naics|sic|mcc|dma|type|category"
THINGS = (
    "store|shop|branch|site|region|state|province|prefecture|county|country|city|district|market|territory|channel"
    "|segment|brand|product|department|industry|occupation|hospital|clinic|school|race|ethnicity|religion"
)
CODE_NAME = re.compile(rf"(.* )?({LAST_WORDS})|({THINGS})( ?(id|code|no|nbr|num|number))?")
COUNT_NAME = re.compile(r"(n|num|count|is|has) .*|.* (of|per|in|to|by|from|at|since) .*")


def find_codes(profiler: Profiler, design: Design) -> list[NumericCode]:
    """Columns of three or more whole numbers that are named like a code. `profiler` built the design."""
    named = [
        j
        for j, (column, *_) in profiler.continuous(design).items()
        if column.is_stored and column.is_number and _is_named_like_a_code(column.name)
    ]
    values = [{"x": design.terms[j].value} for j in named]
    found = profiler.aggregate(values, ["count_if({x} <> floor({x}))"], profiler.sampled)
    return [NumericCode(design.terms[j].covariate, j) for j, (parts,) in zip(named, found, strict=True) if not parts]


def words_of(name: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name).strip().lower()


def _is_named_like_a_code(name: str) -> bool:
    words = words_of(name)
    return bool(CODE_NAME.fullmatch(words)) and not COUNT_NAME.fullmatch(words)

"""Signs that a column was recorded after the treatment. Adjusting for such a column hides the effect.

Values alone cannot tell: "only those who were mailed opened the mail" looks just like "every VIP was mailed".
"""

import re
from collections.abc import Callable, Sequence

from duckipw import limits
from duckipw.frame.codes import words_of
from duckipw.quoting import literal

LATER = re.compile(r"\b(after|post(?! ?code)|next|later|follow ?up)\d*\b")
EARLIER = re.compile(r"\b(before|pre|prev|previous|prior|past|last|lag|lagged|baseline|earlier)\d*\b")
RESPONSE = re.compile(
    r"\b(open(s|ed)?|click(s|ed)?|redeem(ed)?|redemptions?|deliver(ed|y)|bounced?|unsubscribed?|respon(ded|se)"
    r"|replied|view(s|ed)|impressions?|sent|received|exposed|attended|complied|adherence|dose)\b"
)


def is_named_earlier(name: str) -> bool:
    return bool(EARLIER.search(words_of(name)))


def is_named_later(name: str) -> bool:
    return bool(LATER.search(words_of(name))) and not is_named_earlier(name)


def is_named_like_a_response(name: str) -> bool:
    """Such a name counts only together with a sign in the values."""
    return is_named_later(name) or (bool(RESPONSE.search(words_of(name))) and not is_named_earlier(name))


def blank_among_controls(rows: Callable[[str], list[tuple]], source: str, arm: str, values: Sequence[str]) -> set[str]:
    """The values that vary in treated rows alone. The reverse, one value in all of those, is a rule of eligibility."""
    if not values:
        return set()
    listed = [f"min({x}) = max({x}) AND count({x}) = count(*) OR count({x}) = 0, min({x})" for x in values]
    ((controls, *found),) = rows(f"SELECT count(*), {', '.join(listed)} FROM {source} WHERE {arm} = 0")
    if not (constant := {x: found[2 * k + 1] for k, x in enumerate(values) if found[2 * k]}):
        return set()
    differing = [f"count_if({x} IS DISTINCT FROM {literal(value)})" for x, value in constant.items()]
    ((others, *counts),) = rows(f"SELECT count(*), {', '.join(differing)} FROM {source} WHERE {arm} > 0")
    least = limits.MIN_EXPECTED_DIFFERING * max(others / max(controls, 1), 1)
    return {x for x, count in zip(constant, counts, strict=True) if controls and count >= least}

"""A user's text, made fit for a page."""

import unicodedata
from typing import Any


def label(value: Any, most: int = 80) -> str:
    """A user's name or value on one line. A long one loses its middle, as names tend to differ at their ends."""
    text = "(missing)" if value is None else str(value) or "(empty)"
    text = "".join(
        " " if unicodedata.category(c) in ("Cc", "Cs", "Zl", "Zp") or c in "\ufffe\uffff" else c for c in text
    )
    width = sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)
    if width <= most:
        return text
    kept = (most - 1) * len(text) // width
    return f"{text[: kept - kept // 2]}…{text[len(text) - kept // 2 :]}"

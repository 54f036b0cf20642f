"""How a rendered template becomes a DuckDB expression that yields the query for one call.

A template leaves marks in its text: `--if condition` ... `--else` ... `--end` choose among pieces, and `$slot`
inserts a value. A condition joins flags with and, or and not. The pieces and their conditions are stored as
data, because binding a CASE for each would take longer than the query that they make.
"""

import json
import re
from collections.abc import Callable, Mapping
from functools import cache
from itertools import count

from duckipw.quoting import literal

MARK = "\0"  # quoting.py lets none through, so users' text cannot forge a mark

Term = frozenset[tuple[str, bool]]  # flags, and the values that they must all have
Condition = frozenset[Term]  # holds if any term does
ALWAYS: Condition = frozenset([frozenset()])


def slot(name: str) -> str:
    return f"{MARK}={name}{MARK}"


def when(condition: str, text: str) -> str:
    return f"{MARK}if {condition}{MARK}{text}{MARK}end{MARK}"


def joined(texts: str, separator: str) -> str:
    """array_to_string, which is a macro that binds its argument three times."""
    return f"list_aggregate({texts}, 'string_agg', '{separator}')"


def mark_source(template: str) -> str:
    """Turn a template file's directives and slots into marks, and drop its comments."""
    marked = re.sub(r"^ *--(if .*|else|end)\n", rf"{MARK}\1{MARK}", template, flags=re.MULTILINE)
    return re.sub(r"\$(\w+)", slot(r"\1"), re.sub(r"^ *-- .*\n", "", marked, flags=re.MULTILINE))


def assemble(rendered: str, flag_sql: Callable[[str], str], slot_sql: Mapping[str, str]) -> str:
    """Each flag and slot is evaluated once; the flags as the bits of one number."""
    sequence = _pieces(rendered)
    texts = list(dict.fromkeys(piece for piece, is_slot, _ in sequence if not is_slot))
    slots = list(dict.fromkeys(piece for piece, is_slot, _ in sequence if is_slot))
    places = {key: k for k, key in enumerate([(text, False) for text in texts] + [(name, True) for name in slots], 1)}
    conditions = {condition: k for k, condition in enumerate(dict.fromkeys(c for *_, c in sequence), 1)}
    bits = {flag: 1 << k for k, flag in enumerate(sorted({f for c in conditions for term in c for f, _ in term}))}
    tests = [
        sorted([sum(bits[flag] for flag, _ in term), sum(bits[flag] for flag, on in term if on)] for term in condition)
        for condition in conditions
    ]

    def numbers(values: list, kind: str) -> str:
        return f"'{json.dumps(values, separators=(',', ':'))}'::{kind}"

    separator = next(chr(code) for code in count(0xE000) if chr(code) not in rendered)
    values = ", ".join(f"({slot_sql[name]})::VARCHAR" for name in slots)
    parts = f"list_concat(string_split({literal(separator.join(texts))}, '{separator}'), [{values}])"
    state = f"list_sum([{', '.join(f'CASE WHEN {flag_sql(flag)} THEN {bit} END' for flag, bit in bits.items())}])"
    holds = (
        f"list_transform([{state}::BIGINT], lambda state: list_transform({numbers(tests, 'BIGINT[][][]')}, "
        "lambda terms: len(list_filter(terms, lambda term: state & term[1] = term[2])) > 0))[1]"
    )
    order = numbers([places[piece, is_slot] for piece, is_slot, _ in sequence], "BIGINT[]")
    chosen = f"list_select({holds}, {numbers([conditions[c] for *_, c in sequence], 'BIGINT[]')})"
    return joined(f"list_select({parts}, list_where({order}, {chosen}))", "")


def _pieces(rendered: str) -> list[tuple[str, bool, Condition]]:
    """Each text or slot name, whether it is a slot, and the condition under which it appears."""
    pieces, here = [], ALWAYS
    enclosing: list[tuple[Condition, Condition]] = []
    for index, piece in enumerate(rendered.split(MARK)):
        if index % 2 == 0:
            pieces += [(piece, False, here)] if piece else []
        elif piece.startswith("="):
            pieces.append((piece[1:], True, here))
        elif piece.startswith("if "):
            enclosing.append((here, _parse(piece[3:])))
            here = _both(*enclosing[-1])
        elif piece == "else":
            here = _both(enclosing[-1][0], _negated(enclosing[-1][1]))
        else:
            here = enclosing.pop()[0]
    return pieces


@cache
def _parse(words: str) -> Condition:
    return frozenset(
        frozenset((flag.removeprefix("not "), not flag.startswith("not ")) for flag in term.split(" and "))
        for term in words.split(" or ")
    )


@cache
def _both(one: Condition, other: Condition) -> Condition:
    terms = {left | right for left in one for right in other}
    possible = {term for term in terms if len({flag for flag, _ in term}) == len(term)}
    return frozenset(term for term in possible if not any(weaker < term for weaker in possible))


@cache
def _negated(condition: Condition) -> Condition:
    result = ALWAYS
    for term in condition:
        result = _both(result, frozenset(frozenset([(flag, not on)]) for flag, on in term))
    return result

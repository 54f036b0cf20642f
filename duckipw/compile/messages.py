"""The catalogue of messages, as SQL."""

from collections.abc import Sequence
from string import Formatter

from duckipw import limits
from duckipw.compile.layout import commas
from duckipw.quoting import literal
from duckipw.status import MILD, NO_ESTIMATE, REASONS, worded


def sentence(code: str, **figures: object) -> str:
    """Each name in the message stands for the SQL given here, else for a limit, else for the column of that name."""
    parts = [""]  # text and SQL in turn
    for words, name, style, _ in Formatter().parse(REASONS[code].message):
        parts[-1] += words
        if name and name.isupper():
            parts[-1] += str(getattr(limits, name))
        elif name:
            parts += [_formatted(str(figures.get(name, name)), style), ""]
    pieces = [part if k % 2 else literal(part) for k, part in enumerate(parts) if part]
    return f"concat({', '.join(pieces)})" if len(parts) > 1 else pieces[0]


def _formatted(value: str, style: str | None) -> str:
    if style and style.endswith("%"):
        return f"format('{{:{style[:-1]}f}}%', 100e0 * {value})"
    return f"format('{{:{style}}}', {value})" if style else value


def judgement(stage: str, prior: Sequence[str], prefix: str, wording: str = "", **figures: object) -> str:
    """The columns reasons, status and message, from a boolean column for each of the stage's codes.

    `prior` is the same three from the stage before. Its status comes first, unless it is mild or this stage leaves no
    estimate.
    """
    reasons, status, message = prior
    codes = {code: reason.status for code, reason in REASONS.items() if reason.stage == stage}
    final = [code for code in codes if codes[code] in NO_ESTIMATE]
    others = [code for code in codes if code not in final]
    grave = [code for code in others if codes[code] and codes[code] not in MILD]
    unstable, unadjusted = ([code for code in others if codes[code] == mild] for mild in ("unstable", "unadjusted"))
    ended = f"CASE WHEN {status} IN {NO_ESTIMATE} THEN"

    def whens(chosen: Sequence[str], values: Sequence[str], separator: str = " ") -> str:
        return separator.join(f"WHEN {code} THEN {value}" for code, value in zip(chosen, values, strict=True))

    def statuses(chosen: Sequence[str]) -> str:
        return whens(chosen, [literal(codes[code]) for code in chosen])

    # Only the last stage, whose columns have no prefix, can say that all is well.
    objections = " OR ".join([f"{status} <> 'ok'", *(code for code in others if codes[code])])
    well = f"CASE WHEN ({objections}) IS NOT TRUE\n            THEN {sentence(worded('ok', wording))} END, "
    praise = "" if prefix else well
    names, tests = commas(map(literal, others), 12), commas((f"{code} IS TRUE" for code in others), 12)
    said = ",\n            ".join(
        f"CASE WHEN {code} THEN {sentence(worded(code, wording), **figures)} END" for code in others
    )
    said_alone = whens(final, [sentence(worded(code, wording), **figures) for code in final], "\n        ")
    return f"""{ended} {reasons} {whens(final, [literal([code]) for code in final])}
        ELSE {reasons} || list_where([{names}],
            [{tests}]) END AS {prefix}reasons,
    {ended} {status}
        {statuses(final)} WHEN {status} NOT IN {MILD} THEN {status}
        {statuses(grave + unstable + unadjusted)} ELSE {status} END AS {prefix}status,
    {ended} {message}
        {said_alone}
        ELSE concat_ws(' ', {praise}nullif({message}, ''),
            {said}) END AS {prefix}message"""

"""Make messages and users' text fit for a terminal."""

import re
import shlex

from duckipw.cli.options import FIT_OPTIONS, SELECT_OPTIONS, flag
from duckipw.spec.calls import ARGUMENTS

# Control characters, and the marks that reorder text on the screen.
UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")

_NAMES = "|".join({*FIT_OPTIONS, *SELECT_OPTIONS, *ARGUMENTS} - {"fit"} | {"timezone", "send_days", "sent"})
SWITCHES = {name for name, argument in ARGUMENTS.items() if argument.default is False}
MENTION = re.compile(
    rf"""
      (?<![\w-])(?P<set>{_NAMES})(?:=|\ :=\ )(?P<value>'[^']*'(?:(?:,|\ or)\ '\w+')*|\[[^]]*\]|[\w.]*\w)
    | (?<!\w)(?:'[^']*'|"[^"]*")                                # a user's name or value stays as it is
    | \bduckipw\.(?P<function>fit|refit|drop|publish)\b(?!\ with\ that\ object)
    | \bipw_(?P<macro>fits)\(\)
    | (?P<lead>^(?=\w+\ (?:must|needs|names|is\ a|would|supplies|pools|has\ more)\b)
        | \b(?:[Pp]ass|[Pp]ass\ it\ as|[Rr]efit\ with|arm\ with|name\ for|made\ with
            |trim\ or|name\ it\ in|Named\ in|Leave\ out|table,\ with)\ )
      (?P<word>{_NAMES})\b(?!=|\ :=)
    | (?<![\w-])(?P<compound>outcome_model|missing_outcome|across_groups|memory_limit|observed_from|observed_until)\b
    """,
    re.VERBOSE,
)


def printable(text: str, keep: str = "") -> str:
    """The text with anything that a terminal would obey spelled out, but for the characters in `keep`."""
    return UNPRINTABLE.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text)


def with_flags(message: str) -> str:
    """A message written for Python or SQL, naming flags and commands instead."""

    def reworded(found: re.Match[str]) -> str:
        if found["set"]:
            return _setting(found["set"], found["value"])
        if command := found["function"] or found["macro"]:
            return f"duckipw {command}"
        if name := found["word"] or found["compound"]:
            return (found["lead"] or "") + flag(name)
        return found[0]

    return MENTION.sub(reworded, message)


def _setting(name: str, value: str) -> str:
    """From one value, a list, or alternatives such as 'ATT' or 'ATE'."""
    if name in SWITCHES and value == "true":
        return flag(name)
    if value == "False":
        return flag(f"no_{name}")
    if value.startswith("["):
        value = "'" + ",".join(re.findall(r"[^][', ]+", value)) + "'"
    return f"{flag(name)} " + re.sub(r"'([^']*)'", lambda quoted: shlex.quote(quoted[1]), value)

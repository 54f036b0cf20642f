"""The errors that duckipw raises. Each message names the cause and the remedy."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches


class IpwError(Exception):
    """Base of every error that duckipw raises."""


class InputError(IpwError):
    """An argument, a table or a file cannot be used as given."""


class FitError(IpwError):
    """The model has no solution on these rows."""


class StaleError(IpwError):
    """The table changed since the fit."""


class StorageError(IpwError):
    """The database cannot be opened, read or written."""


def did_you_mean(name: str, choices: Iterable[str]) -> str:
    """A sentence that suggests the nearest choice, or lists the first few."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    if nearest := get_close_matches(name.lower(), by_lower_case, n=1):
        return f"Did you mean {by_lower_case[nearest[0]]!r}?"
    return f"Choose from {listing(by_lower_case.values())}." if by_lower_case else "There are none."


def one_of(argument: str, value: object, choices: Collection[str]) -> str:
    """The choice that the value names, in any letter case."""
    for choice in choices:
        if str(value).lower() == choice.lower():
            return choice
    raise InputError(f"Unknown {argument} {value!r}. {did_you_mean(str(value), choices)}")


def check_whole(argument: str, value: object, low: int, high: int) -> None:
    if value is not None and not (type(value) is int and low <= value <= high):
        raise InputError(f"{argument} must be a whole number from {low} to {high}; got {value!r}.")


def row_count(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"


def listing(values: Iterable[object], most: int = 12) -> str:
    """Values as a short comma-separated list."""
    shown = [repr(value) for value in values]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" if len(shown) > most else "")

"""Keep passwords, tokens and connection strings out of what is stored or shown."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from duckipw.errors import IpwError

CALL = re.compile(r"""\s*(\w+)\s*\(.*['"$].*\)\s*""", re.DOTALL)
# The arguments of any other function, such as postgres_scan, may be a connection string.
FILE_READER = re.compile(
    r"read_(parquet|csv|json|ndjson|xlsx|avro|arrow|duckdb)(_auto)?|(parquet|delta|iceberg|sqlite)_scan", re.IGNORECASE
)
SECRET = re.compile(
    r"""
      (?P<lead>://)[^\s'"]*:[^\s'"]*(?=@) | (?P<user>://)[^\s/'"]+(?=@)      # a URL's user and password
    | (?P<url>://[^\s'"?]*\?)[^\s'"]*=[^\s'"]*                               # its signature
    | (?P<key>(?:password|passwd|pwd|secret|token|account_?key|api_?key)=)[^\s'";&]+
    | (?P<option>encryption_(?:config|key)\s*:?=).*
    """,
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
HIDDEN = "***"
_withheld: set[str] = set()  # what job files gave to a connection, which may quote it in any later error


def redacted(text: str) -> str:
    return SECRET.sub(lambda found: found[found.lastgroup or 0] + HIDDEN, text)


def withhold(*values: str) -> None:
    _withheld.update(values)


def without(message: str, values: Iterable[str] = ()) -> str:
    """An error's text without credentials, these values, or any piece of them that it quotes."""
    given = list(filter(None, values))
    for value in sorted({*given, *_withheld} - {""}, key=len, reverse=True):
        message = message.replace(value, HIDDEN)
    message = re.sub(r"(password\s*=\s*)'(\\.|[^'\\])*'", rf"\1{HIDDEN}", message)
    pieces = re.sub(r'"([^"]+)"', lambda found: HIDDEN if any(found[1] in v for v in given) else found[0], message)
    return redacted(pieces)


def safe_source(source: str) -> str:
    """A fit's source as it may be stored and shown."""
    call = CALL.fullmatch(source)
    if call and (not FILE_READER.fullmatch(call[1]) or SECRET.search(source)):
        return f"{call[1]}({HIDDEN})"
    for function in re.findall(r"(\w+_scan\w*)\s*\(", source, re.IGNORECASE):  # within a SELECT
        if HIDDEN not in source and not FILE_READER.fullmatch(function):
            return f"a query on {function}({HIDDEN})"
    return redacted(source)


def is_withheld(source: str) -> bool:
    return HIDDEN in safe_source(source)


@contextmanager
def concealed(source: str) -> Iterator[None]:
    """Take a source's credentials out of any error, and drop the engine's own, which quotes the statement."""
    try:
        yield
    except IpwError as error:
        if not is_withheld(source):
            raise
        message = str(error).replace(repr(source), repr(safe_source(source))).replace(source, safe_source(source))
        for argument in re.findall(r"'((?:[^']|'')*)'", source)[:1]:
            message = message.replace(argument.replace("''", "'") or HIDDEN, HIDDEN)
        raise type(error)(redacted(message)) from None

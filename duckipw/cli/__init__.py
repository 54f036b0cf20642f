"""The command line. Nothing heavy is imported until the arguments are parsed."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from duckipw.cli.parser import build_parser
from duckipw.cli.wording import printable, with_flags
from duckipw.credentials import redacted
from duckipw.errors import IpwError

BAD_INPUT, INTERRUPTED, CLOSED_PIPE = 2, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: _say(with_flags(str(message)))
            status = _run(argv)
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        return _stop("interrupted", INTERRUPTED)
    except BrokenPipeError:
        _abandon_output()
        return CLOSED_PIPE
    except IpwError as error:
        return _stop(with_flags(str(error)))
    except OSError as error:
        _abandon_output()
        place = f": {error.filename!r}" if error.filename else ""
        return _stop(f"{error.strerror or error}{place}. Check the path, its permissions and the free disk space.")
    except Exception as error:
        if os.environ.get("DUCKIPW_TRACEBACK"):
            raise
        return _stop(f"unexpected {type(error).__name__}: {error} (Set DUCKIPW_TRACEBACK=1 for a bug report.)")


def _run(argv: Sequence[str] | None) -> int:
    try:
        args = build_parser().parse_args(argv)
    except SystemExit as stop:  # argparse has printed the help or the complaint
        return int(stop.code or 0)
    module, function = args.handler.split(":")
    return getattr(import_module(f"duckipw.cli.{module}"), function)(args) or 0


def _stop(message: str, status: int = BAD_INPUT) -> int:
    _say(message)
    return status


def _say(message: str) -> None:
    print(f"duckipw: {printable(redacted(' '.join(message.splitlines())))}", file=sys.stderr)


def _abandon_output() -> None:
    """If standard output is what failed, keep Python from trying it again at exit."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

"""Put a report on disk, whole or not at all, and never over another kind of file."""

import os
import re
import secrets
from pathlib import Path
from typing import Any

from duckipw.errors import InputError, StorageError

HTML_START = re.compile(rb"(\xef\xbb\xbf)?\s*(<!doctype html|<html)", re.IGNORECASE)


def checked(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise InputError(f"The report needs a file's path, such as 'report.html'; got {path!r}.")
    target = Path(path)
    try:
        if target.exists() and not _replaceable(target):
            raise InputError(f"{str(target)!r} exists and is not an HTML file. Give the report another path.")
        if not target.parent.is_dir():
            raise InputError(f"There is no folder {str(target.parent)!r} for the report. Create it first.")
    except OSError as error:
        raise _unwritable(target, error) from error
    return target


def write(target: Path, html: str) -> None:
    real = checked(target).resolve()  # again, as the macros may have run for minutes
    draft = real.with_name(f".duckipw-{secrets.token_hex(8)}.tmp")
    try:
        try:
            draft.write_text(html, encoding="utf-8")
            if real.exists():
                draft.chmod(real.stat().st_mode)
            draft.replace(real)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise _unwritable(target, error) from error


def _replaceable(target: Path) -> bool:
    if not target.is_file():
        return False
    with target.open("rb") as file:
        start = file.read(1024)
    return not start or bool(HTML_START.match(start))


def _unwritable(target: Path, error: OSError) -> StorageError:
    return StorageError(f"Cannot write {str(target)!r}: {error.strerror}. Check the folder and the free disk space.")

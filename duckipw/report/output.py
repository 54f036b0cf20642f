"""Put a report on disk, whole or not at all, and only over an earlier report."""

import hashlib
import os
import re
import secrets
from pathlib import Path
from typing import Any

from duckipw.errors import InputError, StorageError

LARGEST_REPORT = 50_000_000
# Reports from before there was a seal, by how they start and end.
UNSEALED = re.compile(
    r'\s*<!DOCTYPE html>\n<html lang="en">\n.*?<body>\n<main class="duckipw">\n.*'
    r"Written by duckipw on [-\d :]+ UTC\. This file holds aggregates only\.</p>\n</main>\n</body>\n</html>\s*",
    re.DOTALL,
)


def checked(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise InputError(f"The report needs a file's path, such as 'report.html'; got {path!r}.")
    target = Path(path)
    try:
        if target.exists() and not _replaceable(target):
            raise InputError(
                f"{str(target)!r} exists, and is not a report as duckipw wrote it. Give the report another path, "
                "or delete that file first."
            )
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
            draft.write_text(_sealed(html), encoding="utf-8")
            if real.exists():
                draft.chmod(real.stat().st_mode)
            draft.replace(real)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise _unwritable(target, error) from error


def _sealed(html: str) -> str:
    """The last line shows that a page is ours, and that nobody has edited it."""
    html = html.replace("\r", "")  # reading would turn it into a line end
    return f"{html}\n<!-- duckipw report {hashlib.sha256(html.encode()).hexdigest()} -->"


def _replaceable(target: Path) -> bool:
    if not target.is_file() or target.stat().st_size > LARGEST_REPORT:
        return False
    text = target.read_text(encoding="utf-8", errors="replace")
    return not text or text == _sealed(text.rpartition("\n")[0]) or bool(UNSEALED.fullmatch(text))


def _unwritable(target: Path, error: OSError) -> StorageError:
    return StorageError(f"Cannot write {str(target)!r}: {error.strerror}. Check the folder and the free disk space.")

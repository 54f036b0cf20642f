"""Messages and progress bars, both on standard error."""

import shutil
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Timer

from duckipw.cli.wording import printable
from duckipw.engines.base import Progress

QUIET_SECONDS = 1.0  # quicker work shows no bar


def note(message: str, wrap: bool = True) -> None:
    """Wrapped on a terminal only. A command to be copied must not be."""
    text = printable(message)
    if wrap and sys.stderr.isatty():
        text = textwrap.fill(text, shutil.get_terminal_size().columns, break_long_words=False, break_on_hyphens=False)
    sys.stdout.flush()  # keeps the order where both streams go to one place
    print(text, file=sys.stderr)


@contextmanager
def working(stage: str) -> Iterator[Progress]:
    """A progress callback. It draws a bar only on a terminal, and leaves nothing behind."""
    if not sys.stderr.isatty():
        yield lambda *_: None
        return
    from rich import progress as bars
    from rich.console import Console

    bar = bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=5,
    )
    bar.add_task(printable(stage), total=None)

    def advance(stage: str, done: int, total: int) -> None:
        # Set directly: update() cannot return to an unknown total, and stops the clock at a known one.
        (task,) = bar.tasks
        task.description, task.completed, task.total = printable(stage), done, total or None

    delay = Timer(QUIET_SECONDS, bar.start)
    delay.start()
    try:
        yield advance
    finally:
        delay.cancel()
        delay.join()
        if bar.live.is_started:
            bar.stop()

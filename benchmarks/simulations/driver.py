"""What the simulations share: judging each study against the truth, and a table with a row for each design."""

import argparse
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd


def judged(rows: pd.DataFrame, truth: float | np.ndarray, **labels: str) -> pd.DataFrame:
    covers = (rows.ci_low <= truth) & (truth <= rows.ci_high)
    figures = {"covers": covers, "ok": rows.status == "ok", "error": rows.estimate - truth}
    return rows[["study", "reasons", "std_error", "bias"]].assign(**figures, **labels)


def table(header: list[str], rows: Iterable[list[Any]]) -> None:
    for row in [header, ["---"] * len(header), *rows]:
        print("|", " | ".join(f"{100 * cell:.0f}" if isinstance(cell, float) else str(cell) for cell in row), "|")
    print()


def main(doc: str, designs: Iterable[str], run: Callable[..., list[Any]], figures: list[str], **defaults: int) -> None:
    """`run` takes a design's name and the options, and gives its row. Each of `defaults` is an option."""
    parser = argparse.ArgumentParser(description=doc)
    for option, default in ({"studies": 1000, "seed": 11} | defaults).items():
        parser.add_argument(f"--{option}", type=int, default=default)
    parser.add_argument("--only", default="", help="designs with this in their name")
    options = vars(parser.parse_args())
    only = options.pop("only")
    table(["Design", *figures], (run(name, **options) for name in designs if only in name))

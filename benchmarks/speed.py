"""Time duckipw beside its peers, and print a Markdown table. A ratio above 1 means that duckipw is faster.

pip install -r benchmarks/requirements.txt
python benchmarks/speed.py [--all | --only NAME ...] [--scale 0.01]
"""

import argparse
import os
import platform
import sys
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

from timing.cases import SUMMARY, cases
from timing.runner import CaseFailed, Measurement, Runner, check_agreement

COLUMNS = ["Case", "Work", "Peer", "duckipw's time", "Peer's time", "Ratio", "duckipw's memory", "Peer's memory"]


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    names = list(cases(1, Path()))
    parser.add_argument("--only", nargs="+", default=SUMMARY, choices=names, metavar="NAME", help="of: %(choices)s")
    parser.add_argument("--all", action="store_true", help="every case, with tables of 100 million rows")
    parser.add_argument("--scale", type=float, default=1, help="shrink the data")
    parser.add_argument("--limit", type=int, default=180, help="seconds after which a peer is stopped")
    parser.add_argument("--cpu", action="store_true", help="count CPU seconds, which vary less on a busy machine")
    parser.add_argument("--prepare", action="store_true", help="only generate the data, which later runs reuse")
    parser.add_argument("--tv", type=Path, help="Kato and Hoshino's TV-commercial data, for the case tv")
    parser.add_argument("--data", type=Path, default=Path(gettempdir()) / "duckipw-speed", help="default: %(default)s")
    options = parser.parse_args()
    if not 0 < options.scale <= 1:
        parser.error("--scale must be above 0 and at most 1")
    if (options.tv or "tv" in options.only) and not (options.tv and options.tv.is_file()):
        parser.error("the case tv needs --tv, with the path of the data file")
    return options


def main() -> int:
    options = parse()
    known = cases(options.scale, options.tv)
    libraries = ", ".join(f"{name} {version(name)}" for name in ("duckdb", "numpy", "pandas", "scikit-learn"))
    print(f"{os.cpu_count()} cores ({platform.machine()}), Python {platform.python_version()}, {libraries}\n")
    print_row(COLUMNS)
    print_row(["---"] * len(COLUMNS))
    options.data.mkdir(parents=True, exist_ok=True)
    failed = False
    with TemporaryDirectory(dir=options.data) as scratch:
        runner = Runner(options.data.resolve(), Path(scratch).resolve(), options.limit, options.cpu)
        for name in known if options.all else options.only:
            case = known[name]
            if case.peer.library and not find_spec(case.peer.library.partition(".")[0]):
                print(f"{name}: skipped, since {case.against} is not installed", file=sys.stderr)
            elif options.prepare:
                runner.prepare(case)
            else:
                cells = [""] * 5
                try:
                    ours, peer = runner.compare(case)
                    cells = figures(ours, peer)
                    check_agreement(ours.numbers, peer.numbers, case.tolerances)
                except CaseFailed as error:
                    print(f"{name}: {error}", file=sys.stderr)
                    failed, name = True, f"{name} (**failed**)"
                print_row([name, case.title, case.against, *cells])
    return int(failed)


def figures(ours: Measurement, peer: Measurement) -> list[str]:
    over = "over " * peer.stopped
    times = [duration(ours.seconds), over + duration(peer.seconds)]
    ratio = float(f"{peer.seconds / ours.seconds:.3g}")
    return [*times, f"{over}{ratio:,g}", f"{ours.gigabytes:.2f} GB", f"{peer.gigabytes:.2f} GB"]


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.{2 if seconds < 10 else 1}f} s"


def print_row(cells: list[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    sys.exit(main())

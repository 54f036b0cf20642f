"""Time duckipw beside its peers, and print a Markdown table of the ratios.

python benchmarks/speed.py [--only NAME ...] [--scale 0.01] [--tv q_data_x.csv]
"""

import argparse
import os
import platform
import sys
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

from timing.cases import Case, Target, cases
from timing.runner import CaseFailed, Measurement, Runner

COLUMNS = ["Case", "Work", "Imports timed", "duckipw", "Peer", "Ratio", "Target", "Peak memory", "Met"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=list(cases(1, Path())), metavar="NAME", help="of: %(choices)s")
    parser.add_argument("--scale", type=float, default=1, help="shrink the data; the targets hold only at 1")
    parser.add_argument("--tv", type=Path, help="Kato and Hoshino's TV-commercial data, for the case tv")
    parser.add_argument("--data", type=Path, default=Path(gettempdir()) / "duckipw-speed", help="default: %(default)s")
    options = parser.parse_args()
    if not 0 < options.scale <= 1:
        parser.error("--scale must be above 0 and at most 1")
    if (options.tv or "tv" in (options.only or ())) and not (options.tv and options.tv.is_file()):
        parser.error("the case tv needs --tv, with the path of the data file")
    known = cases(options.scale, options.tv)
    names = options.only or [name for name, case in known.items() if not case.on_request]

    libraries = ", ".join(f"{name} {version(name)}" for name in ("duckdb", "numpy", "pandas", "scikit-learn"))
    print(f"{os.cpu_count()} cores ({platform.machine()}), Python {platform.python_version()}, {libraries}\n")
    print_row(COLUMNS)
    print_row(["---"] * len(COLUMNS))
    options.data.mkdir(parents=True, exist_ok=True)
    failed = False
    with TemporaryDirectory(dir=options.data) as scratch:
        runner = Runner(options.data.resolve(), Path(scratch).resolve())
        for name in names:
            case = known[name]
            try:
                cells = judged(case, *runner.compare(case))
            except CaseFailed as error:
                print(f"{name}: {error}", file=sys.stderr)
                failed, cells = True, [""] * 5 + ["**failed**"]
            print_row([name, case.title, case.imports.value, *cells])
    return int(failed)


def judged(case: Case, ours: Measurement, peer: Measurement) -> list[str]:
    target, speedup, memory = case.target, peer.seconds / ours.seconds, ""
    met = speedup >= target.speedup
    if target.memory_ratio:
        memory = f"{ours.gigabytes:.2f} GB, 1/{peer.gigabytes / ours.gigabytes:.1f} of {peer.gigabytes:.2f} GB"
        met &= ours.gigabytes * target.memory_ratio <= peer.gigabytes
    if target.gigabytes:
        memory = f"{ours.gigabytes:.2f} GB"
        met &= ours.gigabytes < target.gigabytes
    verdict = "" if target == Target() else "yes" if met else "**no**"
    return [duration(ours.seconds), duration(peer.seconds), ratio(speedup), wanted(target), memory, verdict]


def wanted(target: Target) -> str:
    parts = [
        target.speedup and ("within " if target.speedup < 1 else "") + ratio(target.speedup),
        target.memory_ratio and f"1/{target.memory_ratio} of the memory",
        target.gigabytes and f"under {target.gigabytes} GB",
    ]
    return ", ".join(part for part in parts if part)


def ratio(speedup: float) -> str:
    factor = float(f"{max(speedup, 1 / speedup):.3g}")
    return f"{factor:,g}× {'faster' if speedup >= 1 else 'the time'}"


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.{2 if seconds < 10 else 1}f} s"


def print_row(cells: list[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    sys.exit(main())

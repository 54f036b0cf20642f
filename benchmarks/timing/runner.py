"""Run each side of a case in a fresh process, on its own copy of the data, and check that they agree."""

import hashlib
import os
import pickle
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from timing.cases import Case, Side
from timing.task import Clock, Data, Numbers, Task

HERE = Path(__file__).resolve().parent
SERVE = f"import sys; sys.path.append({str(HERE.parent)!r}); from timing.runner import serve; serve(sys.argv[1])"
TOLERANCE = 1e-4  # of an estimate, in standard errors; of anything else, as a share of the largest of its name
NEGLIGIBLE = 1e-6  # a balanced covariate's SMD is too near 0 for a relative tolerance


class CaseFailed(Exception):
    """A side raised an error, or the two sides disagree."""


@dataclass(frozen=True)
class Measurement:
    seconds: float
    numbers: Numbers
    gigabytes: float  # peak resident memory, of the process or the largest of its children
    stopped: bool = False  # at the limit


class Runner:
    def __init__(self, cache: Path, scratch: Path, limit: int, cpu: bool) -> None:
        self.cache, self.scratch, self.limit, self.cpu = cache, scratch, limit, cpu

    def prepare(self, case: Case) -> None:
        for side in (case.ours, case.peer):
            self._file(replace(side.data, fits=0))

    def compare(self, case: Case) -> tuple[Measurement, Measurement]:
        return self._measure(case.ours, case.imports, 0), self._measure(case.peer, case.imports, self.limit)

    def _measure(self, side: Side, imports: bool, limit: int) -> Measurement:
        with TemporaryDirectory(dir=self.scratch) as folder:
            path = Path(folder) / f"own.{side.data.format}"
            shutil.copyfile(self._file(side.data), path)
            with path.open("rb") as copy:
                os.fsync(copy)  # or the side's first commit would wait for the copy to reach the disk
            found, gigabytes = self._in_process("runner.timed", side, path, imports, limit, self.cpu)
        return Measurement(*found, gigabytes) if found else Measurement(limit, {}, gigabytes, stopped=True)

    def _file(self, data: Data) -> Path:
        """Generated rows are kept between runs. Fits are not, since they depend on the code under test."""
        recipe = repr(data) + (HERE / "data.py").read_text()
        folder = self.scratch if data.fits or data.tv else self.cache
        path = folder / f"rows_{data.rows}_{hashlib.sha256(recipe.encode()).hexdigest()[:12]}.{data.format}"
        if not path.exists():
            partial = self.scratch / f"partial_{path.name}"
            if data.fits:
                shutil.copyfile(self._file(replace(data, fits=0)), partial)
            self._in_process("data.add_fits" if data.fits else "data.generate", data, partial)
            partial.replace(path)
        return path

    def _in_process(self, function: str, *arguments: Any) -> tuple[Any, float]:
        """The function's result, or None if its alarm rang, and the gigabytes that its process took."""
        message = self.scratch / "message.pickle"
        message.write_bytes(pickle.dumps((function, arguments)))
        command = [sys.executable, "-W", "ignore", "-c", SERVE, str(message)]
        with subprocess.Popen(command, cwd=self.scratch, stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        code = os.waitstatus_to_exitcode(status)
        if code not in (0, -signal.SIGALRM):
            raise CaseFailed(f"{function} ended with status {code}")
        gigabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
        return None if code else pickle.loads(message.read_bytes()), gigabytes


def serve(message: str) -> None:
    function, arguments = pickle.loads(Path(message).read_bytes())
    Path(message).write_bytes(pickle.dumps(_find(function)(*arguments)))


def timed(side: Side, path: Path, imports: bool, limit: int, cpu: bool) -> tuple[float, Numbers]:
    clock = Clock(cpu)
    with clock.scaled(imports):
        work = _find(side.function)
        if side.library:
            import_module(side.library)
        if not imports and side.function.startswith("ours."):
            _find("ours.preload")(side.options)
    signal.alarm(limit)
    numbers = work(Task(side.data, path, clock), **side.options)
    return clock.seconds(), {name: _floats(values) for name, values in numbers.items()}


def _find(function: str) -> Any:
    module, name = function.split(".")
    return getattr(import_module(f"timing.{module}"), name)


def _floats(values: Any) -> list[float]:
    return [float(value) for value in (values if hasattr(values, "__len__") else [values])]


def check_agreement(ours: Numbers, peer: Numbers, tolerances: dict[str, float]) -> None:
    """Every number that the peer gives must be among ours."""
    for name, expected in peer.items():
        found = ours.get(name, [])
        if not expected or len(found) != len(expected):
            raise CaseFailed(f"duckipw gives {len(found)} values of {name}, and the peer {len(expected)}")
        units = peer["std_error"] if name == "estimate" else [max(map(abs, expected))] * len(expected)
        for one, other, unit in zip(found, expected, units, strict=True):
            if not abs(one - other) <= tolerances.get(name, TOLERANCE) * unit + NEGLIGIBLE * ("smd" in name):
                raise CaseFailed(f"the sides disagree on {name}: duckipw {one}, the peer {other}")

"""Turn Spark's errors into ours."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from py4j.protocol import Py4JJavaError
from pyspark.errors import AnalysisException, PySparkException

from duckipw.engines.duckdb import connections
from duckipw.errors import InputError, IpwError, StaleError, StorageError


@contextmanager
def translated() -> Iterator[None]:
    try:
        with connections.translated():
            yield
    except (PySparkException, Py4JJavaError) as error:
        raise _explain(error) from error


def _explain(error: Exception) -> IpwError:
    text = str(error)
    if raised := re.search(r"\[USER_RAISED_EXCEPTION\] (.*?) SQLSTATE", text, re.DOTALL):
        return (StaleError if " is stale: " in raised[1] else InputError)(raised[1])
    if missing := re.search(r"No module named '[\w.]+'", text):
        return StorageError(f"An executor failed: {missing[0]}. Install duckipw[spark] in the executors' Python.")
    coded = re.search(r"\[[A-Z_.]+\] (.*?) SQLSTATE: (\w+)", text, re.DOTALL)
    cause = " ".join((coded[1] if coded else text).split())[:600]
    # Class 22 is a bad value.
    if isinstance(error, AnalysisException) or (coded and coded[2].startswith("22")):
        return InputError(f"Spark refused: {cause}")
    return StorageError(f"Spark failed: {cause} (Check the executors' logs and the storage, and try again.)")

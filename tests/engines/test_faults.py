"""Whatever stops a fit, the table is whole afterwards, with the old fit or the new one."""

import shutil
import signal
import subprocess
import sys
import threading

import duckdb
import pytest
from support import campaign, fit, load, one

import duckipw

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and resource limits")
ROWS = 20_000
REFIT = """
import os, resource, signal, sys
import duckdb, duckipw
from duckipw.engines.duckdb import installation

def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)

con, fault = duckdb.connect(sys.argv[1]), sys.argv[2]
if fault == "before the commit":
    installation.update_macros = die
if fault == "full disk":
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
try:
    duckipw.fit(con, "t", treatment="z", outcome="y", progress=lambda stage, *_: stage == fault and die())
except duckipw.StorageError as error:
    sys.exit(str(error))
die()
"""


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    path = tmp_path_factory.mktemp("faults") / "shop.duckdb"
    with duckdb.connect(path) as con:
        return path, one(fit(con, campaign(ROWS)))


@pytest.fixture
def path(original, tmp_path):
    return shutil.copy(original[0], tmp_path)


def surviving_effect(database):
    """The macro's own staleness check vouches for the rows."""
    stored = duckipw.load(database, "t")
    tables = stored.connection().sql("SELECT table_name FROM duckdb_tables() WHERE table_name LIKE 'fit!_%' ESCAPE '!'")
    assert all(stored.stored.token in name for (name,) in tables.fetchall())
    return one(stored)


def refit_elsewhere(path, fault):
    return subprocess.run([sys.executable, "-c", REFIT, path, fault], capture_output=True, text=True, check=False)


@pytest.mark.parametrize("point", ["Writing scores", "Checking balance", "before the commit"])
def test_a_killed_refit_leaves_the_old_fit(original, path, point):
    assert refit_elsewhere(path, point).returncode == -signal.SIGKILL
    assert surviving_effect(path) == pytest.approx(original[1])


def test_a_kill_right_after_the_commit_leaves_the_new_fit(original, path):
    assert refit_elsewhere(path, "none").returncode == -signal.SIGKILL
    assert surviving_effect(path)["estimate"] == pytest.approx(original[1]["naive_difference"])


def test_a_full_disk_is_one_message_and_leaves_the_old_fit(original, path):
    message = refit_elsewhere(path, "full disk").stderr
    assert "free disk space" in message
    assert message.count("\n") == 1
    assert surviving_effect(path) == pytest.approx(original[1])


def test_an_interrupt_leaves_the_old_fit_and_a_usable_connection(original, path):
    done = threading.Event()

    def keep_interrupting():
        while not done.wait(0.005):
            con.interrupt()

    interrupter = threading.Thread(target=keep_interrupting)
    with duckdb.connect(path) as con:
        try:
            with pytest.raises(KeyboardInterrupt):
                fit(
                    con,
                    covariates=["x"],
                    progress=lambda stage, *_: stage == "Checking balance" and interrupter.start(),
                )
        finally:
            done.set()
        interrupter.join()
        assert surviving_effect(con) == pytest.approx(original[1])


def test_too_little_memory_is_a_clear_error_and_leaves_the_old_fit(original, path):
    with duckdb.connect(path) as con:
        con.execute("SET memory_limit = '2MB'")
        with pytest.raises(duckipw.StorageError, match="Raise memory_limit"):
            fit(con, covariates=["x"])
        con.execute("SET memory_limit = '1GB'")
        assert surviving_effect(con) == pytest.approx(original[1])


def test_a_reader_in_another_process_can_share_the_file_and_the_writer_is_told(original, path):
    hold = "import duckdb, sys; con = duckdb.connect(sys.argv[1], read_only=True); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", hold, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as reader:
        reader.stdout.readline()
        with pytest.raises(duckipw.StorageError, match=f"locked by .*PID {reader.pid}.*Close.*duckipw publish"):
            fit(path)
        assert surviving_effect(path) == pytest.approx(original[1])
        reader.communicate(b"\n")


def test_a_read_only_connection_is_refused_before_any_work(path):
    with duckdb.connect(path, read_only=True) as con:
        with pytest.raises(duckipw.StorageError, match="read-only"):
            fit(con, progress=pytest.fail)
        with pytest.raises(duckipw.StorageError, match="pass it instead of the path"):
            fit(path)


def test_a_conflict_with_another_transaction_says_so(con):
    load(con, campaign(300))
    other = con.cursor()
    other.execute("BEGIN; ALTER TABLE t ADD note VARCHAR")
    with pytest.raises(duckipw.StorageError, match="Another transaction"):
        fit(con)
    other.commit()
    assert "ipw_score" not in con.table("t").columns

"""The nightly cycle on a real PostgreSQL, and on DuckLake and SQLite.

DuckDB's extensions come from the packages duckdb-extension-*, which .ci/run installs.
"""

import os
import shutil
import subprocess
import tempfile
from importlib.util import find_spec
from pathlib import Path

import duckdb
import psycopg
import pytest
from support import campaign, fit, flat, load, one, without_remedy

import duckipw
from duckipw import jobs
from duckipw.cli import main
from duckipw.publishing import postgres

EXTENSIONS = [find_spec(f"duckdb_extension_{name}") for name in ("postgres_scanner", "ducklake", "sqlite_scanner")]
PROGRAMS = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
PASSWORD = "s3cret-of-the-night"
FIT = 'treatment = "z"\ncovariates = ["x", "flag", "region"]\noutcome = "y"\n'
pytestmark = [
    pytest.mark.postgres,
    pytest.mark.skipif(not (all(EXTENSIONS) and PROGRAMS), reason="needs PostgreSQL and DuckDB's extensions"),
]


class Server:
    """It listens only on a socket in its own folder. The role `night` may read the table, and publish."""

    def __init__(self, folder):
        self.folder, self.user = folder, "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        if self.user:
            shutil.chown(folder, self.user)
        self.run("initdb", "--username=admin", "--auth=trust", "--no-sync", "--encoding=UTF8")
        (folder / "data/pg_hba.conf").write_text("local all admin trust\nlocal all all scram-sha-256\n")
        self.address = f"host={folder} port=5432 dbname=postgres user=night password={PASSWORD}"

    def run(self, program, *arguments):
        command = [PROGRAMS / program, "-D", self.folder / "data", *arguments]
        subprocess.run(command, user=self.user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        settings = f"-k {self.folder} -p 5432 -c listen_addresses='' -c log_statement=all -c log_line_prefix='%u:'"
        self.run("pg_ctl", "start", "-o", settings, "-l", self.folder / "log")

    def stop(self):
        if (self.folder / "data/postmaster.pid").exists():
            self.run("pg_ctl", "stop", "-m", "immediate")

    def connect(self):
        return psycopg.connect(host=str(self.folder), port=5432, dbname="postgres", user="admin", autocommit=True)

    def ask(self, sql):
        with self.connect() as con:
            return con.execute(sql).fetchall()

    def load(self, frame):
        with self.connect() as con, con.cursor().copy("COPY sends FROM STDIN (FORMAT csv)") as copy:
            copy.write(frame.to_csv(index=False, header=False))


@pytest.fixture(scope="module", autouse=True)
def extensions(tmp_path_factory):
    """Installed in a home of their own, where every connection finds them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
        for package in EXTENSIONS:
            (file,) = Path(package.origin).parent.rglob("*.duckdb_extension")
            duckdb.connect().execute(f"INSTALL '{file}'")
        yield


@pytest.fixture
def server():
    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short
        server = Server(Path(folder))
        server.start()
        try:
            with server.connect() as con:
                con.execute(
                    f"""CREATE TABLE sends (id int, z int, x float8, flag int, region text, y float8);
                    CREATE ROLE night LOGIN PASSWORD '{PASSWORD}';
                    GRANT SELECT ON sends TO night; GRANT CREATE ON DATABASE postgres TO night"""
                )
            yield server
        finally:
            server.stop()


@pytest.fixture
def job(server, tmp_path, monkeypatch):
    monkeypatch.setenv("WAREHOUSE", server.address)
    file = tmp_path / "night.toml"
    attach = '[attach.pg]\ntype = "postgres"\npath = "${WAREHOUSE}"\n'
    file.write_text(f'database = "fits.duckdb"\ntable = "pg.public.sends"\n{FIT}{attach}')
    return str(file)


def att(frame):
    return pytest.approx(one(fit(duckdb.connect(), frame))["estimate"])


LATEST = "SELECT run_id, estimate FROM duckipw.latest_effects WHERE estimand = 'ATT'"


def test_a_nightly_cycle_with_a_reader_open(server, job, tmp_path, capsys):
    frame, publish = campaign(3000), ["publish", job, "--to", server.address, "--keep", "2"]
    server.load(frame[:2000])
    assert [main(["run", job]), main(["check", job]), main(["run", job])] == [0, 0, 0]
    assert capsys.readouterr().out == "pg_sends: fitted (new)\npg_sends: skipped (nothing changed)\n"
    statements = [line for line in (server.folder / "log").read_text().splitlines() if line.startswith("night:")]
    begun = [line for line in statements if "BEGIN" in line]
    assert begun and all("READ ONLY" in line for line in begun)
    assert not [line for line in statements if "ERROR" in line]  # as any write would be
    assert main(publish) == 0

    with server.connect() as reader:
        reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        assert reader.execute(LATEST).fetchall() == [(1, att(frame[:2000]))]
        server.load(frame[2000:])
        assert [main(["check", job]), main(publish)] == [1, 2]
        assert [main(["run", job]), main(["check", job]), main(publish), main(publish)] == [0, 0, 0, 0]
        assert reader.execute(LATEST).fetchall() == [(1, att(frame[:2000]))]
    assert server.ask(LATEST) == [(3, att(frame))]
    changes = "SELECT run_id, reason FROM duckipw.changes WHERE estimand = 'ATT' ORDER BY 1"
    assert server.ask(changes) == [(2, "first run"), (3, "unchanged")]

    assert main(["check", str(tmp_path / "fits.duckdb")]) == 1
    shown = capsys.readouterr()
    assert "Could not see" in shown.out
    assert PASSWORD not in shown.out + shown.err
    assert PASSWORD.encode() not in (tmp_path / "fits.duckdb").read_bytes()


def test_a_server_that_stops_midway_leaves_the_last_fit_and_run(server, job, monkeypatch):
    frame = campaign(3000)
    server.load(frame[:2000])
    jobs.run(job)
    duckipw.publish(job, server.address)
    server.load(frame[2000:])

    def stop_when_fitting(stage, *_):
        if stage == "Checking balance":
            server.stop()

    for attempt in (lambda: jobs.run(job, progress=stop_when_fitting), lambda: jobs.check(job)):
        with pytest.raises(duckipw.IpwError) as failure:
            attempt()
        assert PASSWORD not in str(failure.value)
    server.start()
    assert [step.reason for step in jobs.run(job)] == ["the data changed"]

    def insert_then_stop(con, table, rows, insert=postgres.insert):
        insert(con, table, rows)
        if table == "effects":
            server.stop()

    with monkeypatch.context() as patch, pytest.raises(duckipw.StorageError, match="Cannot publish"):
        patch.setattr(postgres, "insert", insert_then_stop)
        duckipw.publish(job, server.address)
    server.start()
    assert server.ask("SELECT DISTINCT run_id FROM duckipw.effects") == [(1,)]
    duckipw.publish(job, server.address)
    assert server.ask(LATEST) == [(2, att(frame))]


@pytest.mark.parametrize("arguments", [{"by": "flag", "trim": (0.2, 0.8)}, {"where": "id > 99", "key": "id"}])
def test_the_server_gives_the_answers_of_a_table(server, job, con, arguments):
    """DuckDB hands filters and limits on to the server."""
    frame = campaign(1500)
    frame.loc[::9, "region"], frame.loc[::11, "x"] = None, None
    frame["z"] = frame.z.astype("Int64").mask(frame.id % 50 == 0)
    server.load(frame)
    duckdb.connect(Path(job).with_name("fits.duckdb")).close()
    remote, local = fit(job, table="pg.public.sends", **arguments), fit(con, frame, **arguments)
    for macro, asked in (("att", {"segment": "region"}), ("balance", {}), ("influence", {"top": 2})):
        found, expected = ([without_remedy(flat(row)) for row in f.rows(macro, **asked)] for f in (remote, local))
        assert found == list(map(pytest.approx, expected))


def test_secrets_stay_hidden_and_others_tables_stay_theirs(server, job, monkeypatch):
    server.load(campaign(500))
    secret = f'type = "postgres"\nhost = "{server.folder}"\nport = 5432\ndatabase = "postgres"\nuser = "night"\n'
    text = Path(job).read_text().replace('path = "${WAREHOUSE}"', 'secret = "login"')
    Path(job).write_text(f'{text}[secret.login]\n{secret}password = "${{NIGHT}}"\n')
    with pytest.raises(duckipw.InputError, match="variable NIGHT"):
        jobs.run(job)
    monkeypatch.setenv("NIGHT", "it's quite wrong")
    with pytest.raises(duckipw.InputError, match="authentication failed") as failure:
        jobs.run(job)
    assert "quite" not in str(failure.value)
    monkeypatch.setenv("NIGHT", PASSWORD)
    jobs.run(job)
    with pytest.raises(duckipw.StorageError) as failure:
        duckipw.publish(job, f"postgresql://night:quite%zz@/postgres?host={server.folder}")
    assert "quite" not in str(failure.value)
    with server.connect() as con:
        con.execute("CREATE TABLE effects (mine int)")
    with pytest.raises(duckipw.InputError, match="did not make"):
        duckipw.publish(job, server.address, schema="public")


@pytest.mark.parametrize("kind", ["ducklake", "sqlite"])
def test_a_lake_or_a_sqlite_file_is_only_read(tmp_path, kind):
    def loading():
        return duckdb.connect().execute(f"ATTACH '{kind}:{tmp_path}/source/shop.db' AS shop")

    def files():
        return {file: file.read_bytes() for file in (tmp_path / "source").rglob("*") if file.is_file()}

    (tmp_path / "source").mkdir()
    with loading() as con:
        load(con, campaign(600), "shop.sends")
        assert one(fit(con, table="shop.sends"))["estimate"] == att(campaign(600))
        assert con.table("shop.sends").columns == list(campaign(1))
    job, before = tmp_path / "job.toml", files()
    job.write_text(f'database = "fits.duckdb"\ntable = "s.sends"\n{FIT}[attach.s]\npath = "{kind}:source/shop.db"')
    assert [step.table for step in jobs.run(job)] == ["s_sends"]
    assert one(duckipw.load(job, "s.sends"))["estimate"] == att(campaign(600))
    assert files() == before
    with loading() as con:
        con.execute("UPDATE shop.sends SET x = 0 WHERE id = 3")
    assert [found.status for found in jobs.check(job)] == ["stale"]
    duckipw.refit(job)
    assert jobs.check(job) == []
    duckipw.drop(tmp_path / "fits.duckdb", "s.sends")
    assert duckdb.connect(tmp_path / "fits.duckdb").execute("SHOW ALL TABLES").fetchall() == []

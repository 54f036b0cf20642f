"""Start Apache Superset on this machine only, with a dashboard over duckipw's demo. Ctrl-C stops it.

Run it with the Python that has duckipw. Superset gets an environment of its own.
"""

import argparse
import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb

import duckipw

HERE = Path(__file__).absolute().parent


def install(environment: Path) -> None:
    if not (environment / "bin" / "superset").exists():
        print(f"Installing Superset in {environment}; this takes a few minutes, once.", flush=True)
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        subprocess.run([environment / "bin" / "pip", "install", "-q", "-r", HERE / "requirements.txt"], check=True)


def make_data(warehouse: Path, published: Path) -> None:
    """Three nights' work, so that the dashboard has a history to show."""

    def publish(note: str) -> None:
        print(duckipw.publish(warehouse, published, note=note), flush=True)

    for rows, note in ((30_000, "first wave"), (50_000, "second wave")):
        demo = [sys.executable, "-m", "duckipw", "demo", "--database", warehouse, "--rows", str(rows)]
        subprocess.run(demo, check=True, capture_output=True)
        publish(note)
    with duckdb.connect(warehouse) as con:
        con.execute("UPDATE campaign_table SET revenue = 0 WHERE emailed AND customer_id % 25 = 0")
    publish("refunds came in")


def serve(environment: Path, state: Path, home: Path, listener: socket.socket) -> None:
    """`home` holds Superset's own database, which is made afresh with a new key and password."""
    url, password = f"http://127.0.0.1:{listener.getsockname()[1]}", secrets.token_hex(12)
    # None of the caller's own Superset settings: they could point at a real installation.
    variables = {name: value for name, value in os.environ.items() if not name.startswith("SUPERSET")} | {
        "PYTHONPATH": "",
        "NO_PROXY": "127.0.0.1",
        "SUPERSET_HOME": str(home),
        "SUPERSET_SECRET_KEY": secrets.token_hex(32),
    }
    login = state / "login.json"
    login.touch(0o600)
    login.write_text(json.dumps({"url": url, "username": "admin", "password": password}))
    with (state / "superset.log").open("w") as log:
        options = {"env": variables, "stdout": log, "stderr": log, "cwd": home}
        print("Setting Superset up, for a minute or so.", flush=True)
        subprocess.run([environment / "bin" / "python", HERE / "prepare.py", login], check=True, **options)
        bound = ["--bind", f"fd://{listener.fileno()}", "--threads", "4", "--timeout", "300"]
        command = [environment / "bin" / "gunicorn", *bound, "superset.app:create_app()"]
        with subprocess.Popen(command, pass_fds=[listener.fileno()], **options) as server:
            listener.close()  # so that a dead server refuses connections, and nobody waits on it
            try:
                subprocess.run([environment / "bin" / "python", HERE / "dashboard.py", state], check=True, **options)
                print(f"Open {url}/superset/dashboard/duckipw/ as admin, password {password}", flush=True)
                if server.wait():
                    raise subprocess.CalledProcessError(server.returncode, command)
            finally:
                server.terminate()
                login.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8088, help="0 takes any free one")
    parser.add_argument("--state", type=Path, default=HERE / "state", help="a folder for the data and the log")
    parser.add_argument("--venv", type=Path, help="Superset's environment; default: venv in that folder")
    args = parser.parse_args()
    state = args.state.absolute()
    environment = (args.venv or state / "venv").absolute()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        listener = socket.create_server(("127.0.0.1", args.port))
    except OSError as error:
        sys.exit(f"Cannot listen on port {args.port}: {error.strerror}. Pass another with --port.")
    try:
        state.mkdir(parents=True, exist_ok=True)
        install(environment)
        if not (state / "published.duckdb").exists():
            make_data(state / "warehouse.duckdb", state / "published.duckdb")
        with tempfile.TemporaryDirectory() as home:
            serve(environment, state, Path(home), listener)
    except subprocess.CalledProcessError as error:
        sys.exit(f"{(error.stderr or b'').decode()}{error} Superset's messages are in {state / 'superset.log'}.")
    except KeyboardInterrupt:
        print("Stopped.")


if __name__ == "__main__":
    main()

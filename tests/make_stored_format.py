"""Write tests/data/format_N.duckdb.xz, a fitted database in the current stored format.

Run it when a format is first released, and keep the earlier files: python tests/make_stored_format.py
"""

import lzma
import tempfile
from pathlib import Path

from support import campaign, fit

from duckipw.engines.duckdb.connections import create_database
from duckipw.engines.duckdb.registry import FORMAT_VERSION

FRAME = campaign(400).eval("wave = id % 2")


def make_database(path):
    with create_database(path) as con:
        con.execute("CREATE SCHEMA sales")
        fit(con, FRAME)
        fit(con, into="sales.waves", by="wave", key="id", name="robust", outcome_model="linear")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        database = Path(folder) / "stored.duckdb"
        make_database(database)
        kept = Path(__file__).parent / "data" / f"format_{FORMAT_VERSION}.duckdb.xz"
        kept.write_bytes(lzma.compress(database.read_bytes()))
        print(f"{kept}: {kept.stat().st_size:,} bytes")

"""Load a CSV, Excel, Parquet or JSON Lines file into a typed DuckDB table."""

from duckipw.files.load import load_file

__all__ = ["load_file"]

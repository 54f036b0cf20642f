"""Fits in a DuckDB database."""

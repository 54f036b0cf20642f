"""What a fit needs from the engine that holds the table. All SQL given to one is in DuckDB's dialect."""

"""SQL over the tables, JSON lines and text lines of a context, run by DuckDB."""

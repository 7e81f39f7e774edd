"""SQL databases: on a server, or in a DuckDB or SQLite file."""

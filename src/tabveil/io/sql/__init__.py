"""Writing tables into a SQL database, with their types and constraints."""

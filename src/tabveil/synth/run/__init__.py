"""One run, for a table, a long table and a database alike, and the release that it gives."""

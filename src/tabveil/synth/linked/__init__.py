"""A tree of tables -> tables to measure -> a tree again."""

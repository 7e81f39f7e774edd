"""The audit. Everything here reads real rows exactly.

`sides` reads the data, and `study` puts each table on common `scales`. `utility/`, `risk/` and
`linked/` measure, as `table` and `examine` direct. `results/` holds what they find, and words it.
"""

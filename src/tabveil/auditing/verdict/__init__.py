"""From figures to a verdict in plain words: the findings of each topic, and their summary.

The thresholds are rules of thumb. docs/audit.md lists them, and docs/benchmarks.md the verdicts
that they gave on copies and on fresh samples of ten tables.
"""

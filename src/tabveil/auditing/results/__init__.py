"""What an audit finds, by topic: the classes that are its JSON, and the findings that they lead to.

The thresholds are rules of thumb. `docs/audit.md` lists them.
"""

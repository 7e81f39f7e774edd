"""Linked tables and histories: `split` by person, and the audit of links and of whole persons."""

"""Linked tables and histories: the audit of links and of whole persons."""

"""The draft of a schema, read off the data without noise, for the steward alone."""

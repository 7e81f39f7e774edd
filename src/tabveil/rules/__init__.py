"""The schema's rules: conditions that every released row satisfies. All of it is post-processing."""

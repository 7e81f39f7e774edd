"""The schema's rules: conditions that every released row satisfies, by post-processing."""

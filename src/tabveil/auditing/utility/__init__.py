"""What a release of one table is good for: each error beside that of the baselines."""

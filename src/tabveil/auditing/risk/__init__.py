"""What attackers learn from a release of one table."""

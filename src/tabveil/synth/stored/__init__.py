"""A release in a .tvl file. docs/releases.md has the format."""

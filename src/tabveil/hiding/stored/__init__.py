"""A mechanism as a .tvl file. Older formats are brought up to date once, as they are loaded."""

"""Numbers in, HTML and pictures out."""

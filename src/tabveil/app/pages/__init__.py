"""One module for each group of pages: a function that shows each, and one that takes its form."""

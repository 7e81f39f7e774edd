"""What any room may need: errors, events, limits, atomic files, compilation and clusters."""

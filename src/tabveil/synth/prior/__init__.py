"""A public table as the prior of a private one. docs/priors.md has the method."""

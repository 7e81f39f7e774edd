"""The curator: it holds the private rows and the ledger, and answers only with noise."""

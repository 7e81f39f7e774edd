"""Files and frames <-> cells <-> integer codes, and the schema. No privacy logic."""

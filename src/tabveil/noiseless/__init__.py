"""What is computed from real rows without noise: for `audit`, `hide` and `schema` alike.

No synthesis imports it.
"""

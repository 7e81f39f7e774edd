"""`tabveil app`: the product as pages in the steward's own browser."""

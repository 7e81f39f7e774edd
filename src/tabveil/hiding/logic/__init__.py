"""What ties the released columns together: totals, products, gaps, codes and skip patterns.

A column that others fix is worked out after a channel has drawn those others. That is a function of
the draw alone, so it adds no leakage.
"""

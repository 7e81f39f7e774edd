"""All that is checked and asked of one table, whether it stands alone or in a tree."""

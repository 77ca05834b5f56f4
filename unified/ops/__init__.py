"""The ops, one file for each family: declarations, and the functions that users call."""

"""Thin modules around the functions in `unified.nn.functional`."""

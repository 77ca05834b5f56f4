"""Branches, loops and effects: ops that hold programs, and ops that act on the world outside."""

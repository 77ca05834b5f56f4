"""Runs ops: the eager queue, and the executables that it launches."""

"""Export lists of work in progress."""

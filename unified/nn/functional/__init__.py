"""Each layer, written once, as a function of its input and its weights."""

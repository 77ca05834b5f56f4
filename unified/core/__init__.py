"""Tensors, variables, ops and contexts: the vocabulary that every other package uses."""

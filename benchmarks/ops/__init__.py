"""Times each family of ops beside PyTorch."""

"""Files: safetensors, on any file system that fsspec knows."""

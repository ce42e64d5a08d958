"""Settings: their keys, their files, and which of them apply to a path."""

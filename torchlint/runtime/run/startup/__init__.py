"""The folder that `run` puts on its children's `PYTHONPATH`."""

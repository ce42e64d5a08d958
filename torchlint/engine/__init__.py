"""Running the rules over files: workers, and the cache of their results."""

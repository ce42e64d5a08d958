"""A call as it began: kept in memory, or saved with a script that repeats it."""

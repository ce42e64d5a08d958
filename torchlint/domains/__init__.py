"""Sets of values and number formats, with no knowledge of code or of operations."""

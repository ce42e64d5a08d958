"""From paths and settings to the findings that are wanted, and to repaired files."""

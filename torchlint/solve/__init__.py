"""What is known of each value, within a function and across calls."""

"""What is known of each value: its range, its dtype, and whether a gradient flows."""

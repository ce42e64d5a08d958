"""Loading the user's code, and calling it once, within bounds."""

"""Random programs around each fixable formula, and what torch makes of them before and after a fix."""

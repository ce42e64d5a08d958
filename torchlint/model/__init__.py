"""Plain data that every layer shares: findings, options and rules."""

"""What users touch: the commands, the server, reports and settings."""

"""The project as a whole: its files, their definitions, and who calls what."""

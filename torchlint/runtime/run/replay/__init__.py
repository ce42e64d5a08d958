"""`--save`: a script that repeats the failing call of a module."""

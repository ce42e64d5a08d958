"""Functions as instructions, and the lowering to them from libcst."""

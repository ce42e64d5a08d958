"""The rules, one to a file. `torchlint.engine.catalogue` loads them by name."""

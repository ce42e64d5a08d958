"""How a bad value arises. Importing the package registers what each operation does in the search."""

from torchlint.explain import arithmetic, curves, reductions, sources

__all__ = ["arithmetic", "curves", "reductions", "sources"]

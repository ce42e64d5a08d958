"""The light watch: a model runs unwatched, and its call is replayed if a NaN or Inf comes out of it."""

"""From a syntax tree to a graph of values: names, control flow and calls."""

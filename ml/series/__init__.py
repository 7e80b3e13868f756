"""The grid, the arrays that a model reads, and their scales."""

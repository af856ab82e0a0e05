"""Starts, the search for the maximum, boundaries, and batched refits."""

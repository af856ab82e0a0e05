"""Analyses that tell whether to trust a fit. Each is one specification and one function."""

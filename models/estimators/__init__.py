"""The estimators. Each takes a problem and gives an `Estimate`."""

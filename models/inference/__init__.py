"""Covariances, criteria, the stored model and its uncertainty."""

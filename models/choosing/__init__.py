"""Comparisons of models, selections of terms, and cross-validation."""

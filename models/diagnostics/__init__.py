"""Residuals and analyses that tell whether to trust a fit."""

"""Measurements: speed beside the peers, convergence, calibration and endurance."""

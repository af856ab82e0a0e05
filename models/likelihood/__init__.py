"""Observations, each row's likelihood, and the problem that is to be maximised."""

"""Durable jobs: queued by DBOS, computed in child processes."""

"""Alembic migrations. They ship in the package and are applied at start-up."""

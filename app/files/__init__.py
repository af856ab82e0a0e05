"""People's files and JSON tables, in and out."""

"""Arrays, tables, records, errors, progress and specifications. No statistics."""

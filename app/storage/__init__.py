"""Everything that is kept, in SQLite or PostgreSQL. It reads and writes, and computes nothing."""

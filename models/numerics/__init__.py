"""Jets, special functions, Newton's method and designs. No family and no table."""

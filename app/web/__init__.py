"""What the routes share, so that none imports another."""

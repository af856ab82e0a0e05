"""What a fitted model says about new rows."""

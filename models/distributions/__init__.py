"""Laws, and the families that are made of them."""

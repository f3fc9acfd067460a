"""Data sets, and the scenes made from them."""

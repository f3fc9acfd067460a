"""Scores of the int8 files."""

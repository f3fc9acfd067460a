"""What users do, as typed functions."""

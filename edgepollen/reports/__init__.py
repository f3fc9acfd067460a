"""Charts, CSV tables and printable pages."""

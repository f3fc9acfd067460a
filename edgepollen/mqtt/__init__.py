"""Publishing and collecting."""

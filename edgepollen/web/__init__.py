"""The dashboard and the printable reports."""

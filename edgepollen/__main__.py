"""`python -m edgepollen`."""

from .cli import main

main()

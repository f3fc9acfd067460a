"""Picture files, read by their own tags, and plain work on pixels."""

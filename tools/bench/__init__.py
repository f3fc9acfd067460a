"""CPU time beside the peers'."""

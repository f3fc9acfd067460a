"""Picture files, holograms and focus stacks."""

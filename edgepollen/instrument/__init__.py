"""The instrument's parts, and their drivers on a Raspberry Pi."""

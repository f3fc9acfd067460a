"""The cycle, its checks and its schedule."""

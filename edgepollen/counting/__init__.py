"""From grains to the figures that people report."""

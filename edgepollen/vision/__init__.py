"""Finding, measuring and naming grains."""

"""Taxon packs: their head, their fitting, and the naming of grains."""

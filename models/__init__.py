"""The shipped int8 models and packs, each with a card."""

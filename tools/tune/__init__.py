"""Train the backbone and the verifier further on one instrument's corrected grains."""

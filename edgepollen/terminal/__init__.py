"""What the two command lines share: loading commands, options, and printing."""

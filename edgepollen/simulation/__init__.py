"""A simulated instrument. All that it shows is drawn or computed."""

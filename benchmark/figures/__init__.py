"""Functions that map data frames to a Matplotlib figure."""

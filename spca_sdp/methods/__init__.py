"""One module for each method, with the rounding and local search that they share."""

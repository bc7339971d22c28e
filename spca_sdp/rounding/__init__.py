"""From a solution Z to a sparse vector, and from there to a better one."""

"""From a dual solution on the working set to a proof for all features."""

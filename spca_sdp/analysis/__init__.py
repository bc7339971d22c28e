"""From one component to a whole analysis: several of them, their variance, and choosing k."""

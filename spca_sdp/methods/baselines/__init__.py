"""The methods that the convex ones are set against. They prove no bound."""

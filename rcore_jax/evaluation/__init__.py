"""From scores to metrics, in NumPy. Nothing here knows what model gave the scores."""

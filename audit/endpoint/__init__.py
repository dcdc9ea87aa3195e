"""One request to a model: sending it, retrying it, and making sense of what comes back."""

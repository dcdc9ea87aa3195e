"""Find out, in a few requests, whether an endpoint can carry an audit, and how to address it."""

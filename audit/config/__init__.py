"""Settings, and gathering them from flags, configs and the environment."""

"""Making tasks: reading a suite's file, generating its tasks, and checking them."""

"""τ²-bench's domains as environments."""

"""A low-voltage feeder with 40 prosumers. docs/strategy.md lists its parameters."""

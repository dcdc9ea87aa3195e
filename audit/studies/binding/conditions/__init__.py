"""A file for each condition. Each is named in core/registry.py."""

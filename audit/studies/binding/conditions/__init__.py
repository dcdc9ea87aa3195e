"""The binding study's conditions. Each is named in core/registry.py."""

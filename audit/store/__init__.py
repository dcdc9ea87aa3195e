"""The run folder: its manifest, its journal and its summary."""

"""A binding audit as sentences, tables and marks."""

"""Ask a model one closed question about words, store its answer, and know how often it is right."""

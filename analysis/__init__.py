"""Scripts that make the files in results/."""

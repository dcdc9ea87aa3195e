"""Where a suite's tasks come from: recipes and tables."""

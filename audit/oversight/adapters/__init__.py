"""A `PlanKeeper` inside each agent framework, and in front of an MCP server."""

"""The cost of the rules and the dashboards on a large fleet."""

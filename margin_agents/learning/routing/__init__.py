"""Which agents to ask, and when to stop."""

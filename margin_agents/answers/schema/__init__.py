"""JSON schemas, and the classes that they come from."""

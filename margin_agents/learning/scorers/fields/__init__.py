"""The vote on each field of a record. docs/method.md explains it."""

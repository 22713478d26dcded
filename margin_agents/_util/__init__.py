"""Plumbing that knows nothing of models: threads, limiters, paths and tables."""

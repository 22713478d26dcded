"""A result in words, in charts and as a page."""

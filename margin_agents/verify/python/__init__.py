"""Find a Python program in a reply, compare it with others, and test it."""

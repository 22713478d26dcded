"""Linear models that learn one outcome at a time."""

"""The models that turn votes into probabilities."""

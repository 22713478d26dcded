"""Ask a pool of models, learn how far to trust each, and get the best answer with an honest probability."""

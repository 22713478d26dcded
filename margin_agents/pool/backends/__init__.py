"""One module for each way to reach a model. `base.Backend` says what the pool needs of them."""

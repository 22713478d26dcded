"""Finding an answer and a confidence in a model's reply."""

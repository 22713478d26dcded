"""From a bug report to the code that the models are shown."""

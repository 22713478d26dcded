"""From a bug report to a fix that the models have tested for each other."""

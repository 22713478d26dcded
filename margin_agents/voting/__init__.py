"""From calibrated answers to a winner, its probability, and whether to ask on or abstain."""

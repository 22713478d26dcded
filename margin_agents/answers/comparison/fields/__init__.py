"""Records, field by field: laying them side by side, merging them, and grading them against a truth."""

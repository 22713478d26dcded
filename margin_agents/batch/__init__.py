"""Tasks with known answers, and the loop that puts them to a pool."""

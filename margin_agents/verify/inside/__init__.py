"""Scripts that the user's interpreter runs: Python 3.8 or newer, with the standard library alone.

Each `run_*.py` has `run(job)`, and returns its result as plain data.
"""

"""The paper's experiments on recorded answers. `python -m benchmarks.paper FOLDER` writes docs/results.md."""

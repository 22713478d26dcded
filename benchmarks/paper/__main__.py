"""Regenerate docs/results.md and its picture from a folder of traces."""

import argparse
from pathlib import Path

from benchmarks.paper import page, pictures, study


def main(arguments=None):
    parser = argparse.ArgumentParser("python -m benchmarks.paper", description=__doc__)
    parser.add_argument("folder", type=Path, help="its *.jsonl.gz and *.csv files are read as traces")
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[2] / "docs")
    options = parser.parse_args(arguments)
    paths = sorted([*options.folder.glob("*.jsonl.gz"), *options.folder.glob("*.csv")])
    if not paths:
        parser.error(f"{options.folder} has no *.jsonl.gz or *.csv file")
    done = study.run(paths)
    (options.out / "images").mkdir(parents=True, exist_ok=True)
    (options.out / "images/results.svg").write_text(pictures.overview(done), encoding="utf-8")
    (options.out / "results.md").write_text(page.page(done), encoding="utf-8")


if __name__ == "__main__":
    main()

"""Parsing Python from any thread. On 3.11, two parses at once can raise SystemError (gh-106905)."""

import ast
import threading
import warnings
from typing import Any

_lock = threading.RLock()


def tree_of(source: str) -> ast.Module:
    with _lock, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # A model's "\d" is no concern of the user's terminal.
        return ast.parse(source)


def literal(text: str) -> Any:
    with _lock:
        return ast.literal_eval(text)

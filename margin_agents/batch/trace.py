"""Write results as a trace that `replay` reads: one JSON line per task and agent."""

import gzip
import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, Literal, cast

from margin_agents.answers import Kind
from margin_agents.answers.comparison.evidence import UNSTATED_CONFIDENCE
from margin_agents.batch.task import Result
from margin_agents.errors import InputError


def check_trace_path(path: Path) -> None:
    """Refuse a path that can't be written, or that holds something other than an earlier trace."""
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise InputError(f"Can't write the trace to {path}. Name a file in a folder that you can write to.")
    if not path.is_file():
        return
    try:
        with _open(path, "rb") as old:
            start = old.readline(4096)
    except EOFError:  # a run was killed while it wrote this
        return
    except OSError:
        start = b"unreadable"
    if start and not (start.startswith(b'{"task"') and b'"agent"' in start):
        raise InputError(f"{path} exists and is not a trace. Give --trace another name.")


def traced(results: Iterable[Result], path: Path, kind: Kind) -> Iterator[Result]:
    """Pass results on, writing each. An earlier trace is replaced only once there is a row to write."""
    with ExitStack() as stack:
        out = None
        for result in results:
            if lines := "".join(json.dumps(row) + "\n" for row in _rows(result, kind)):
                try:
                    out = out or stack.enter_context(_open(path, "wb"))
                    out.write(lines.encode())
                    out.flush()
                except OSError as error:
                    raise InputError(
                        f"Can't write {path}: {error.strerror}. Mend that, and run again."
                    ) from None
            yield result


def _open(path: Path, mode: Literal["rb", "wb"]) -> IO[bytes]:
    return cast("IO[bytes]", gzip.GzipFile(path, mode)) if path.suffix == ".gz" else path.open(mode)


def _rows(result: Result, kind: Kind) -> Iterator[dict[str, Any]]:
    responses = [response for response in result.responses if response.agent in result.grades]
    # A trace tells agreement by spelling alone, so answers that agree are all spelt like the first.
    groups = kind.group(responses, "") if kind.short else range(len(responses))
    spelt: dict[int, str] = {}
    for response, group in zip(responses, groups, strict=True):
        answer = spelt.setdefault(group, response.answer)
        extras: dict[str, Any] = {
            "samples": response.samples if kind.short else None,
            "tokens": response.output_tokens,
            "cost": response.cost,
            "seconds": response.seconds and round(response.seconds, 4),
            "fields": marked._asdict() if (marked := result.fields.get(response.agent)) else None,
            "probabilities": response.probabilities,
        }
        if response is responses[0] and result.truth and (labels := kind.comparison(None).labels):
            extras["labelled"] = {
                "choices": labels.names,
                "ordered": labels.is_ordered,
                "grades": {result.truth: 1},
            }
        yield {
            "task": result.task,
            "group": result.group,
            "agent": response.agent,
            "answer": answer if kind.short else hashlib.sha256(ascii(answer).encode()).hexdigest()[:12],
            "confidence": UNSTATED_CONFIDENCE if response.confidence is None else response.confidence,
            "source": response.source,
            "correct": result.grades[response.agent],
            **{name: value for name, value in extras.items() if value},
        }

"""Reading a reply takes time in proportion to its length, also when it is written to be slow.

Each shape is read by three kinds at 250 kB and at 1 MB. Linear time gives a ratio of 4 and quadratic time 16.
"""

import sys
import time

from margin_agents.answers import make_kind, read_reply

TARGET = 8
SMALL, LARGE = 250_000, 1_000_000
NOISE_SECONDS = 0.005

# A start, a unit to repeat, and an end.
SHAPES = [
    ("", "A line of ordinary reasoning, with 12 numbers in it.\n", "Answer: 7\nConfidence: 80%"),
    ('{"answer": [', '{"n": 1}, ', '{"n": 2}], "confidence": 0.5}'),
    ("{'answer': [", "{n: 1}, ", "]}"),
    ('{"answer": "', "\\", ""),
    ("Answer:", " ", "x"),
    ("Answer: ", "1,", ""),
    ("Confidence:", " ", "x"),
    ("Confidence: <", "\n", ""),
    *(("", unit, "") for unit in ("9", "*", "`", "{", "[", '"', "(", "$", "\\(", "\n", "[1] ", "{ ", "[ '")),
    *(("x", unit, "") for unit in ("<think>", "</think>", "<answer>", "<confidence>", "\\boxed{", "\n```")),
    *(("", unit, "") for unit in ("Answer: ", "Answer: 1\nthe answer is ", "Confidence: 9 (", '{"a": 1}\n')),
    *(("", unit, "") for unit in ("Confidence: 9%\n", ". Confidence: 5 - ", "I'm 9% sure ", "Confidence: <")),
]
# The other short kinds find their answer as text does, and then look only at that.
KINDS = {name: make_kind(name) for name in ("text", "json", "open")}


def seconds(shape, kind, size, repeats):
    start, unit, end = shape
    reply = start + unit * (size // len(unit)) + end
    times = []
    for _ in range(repeats):
        began = time.process_time()
        read_reply(reply, kind)
        times.append(time.process_time() - began)
    return min(times)


def measure(shape, name, repeats):
    small, large = (seconds(shape, KINDS[name], size, repeats) for size in (SMALL, LARGE))
    return large / max(small, NOISE_SECONDS), large, name, shape


first_pass = sorted((measure(shape, name, 1) for shape in SHAPES for name in KINDS), reverse=True)
ratio, _, name, shape = max(measure(shape, name, 3) for _, _, name, shape in first_pass[:5])
print(f"4 times the text takes at most {ratio:.1f} times as long (target {TARGET}): {name}, {shape!r}")
_, longest, name, shape = max(first_pass, key=lambda row: row[1])
print(f"the slowest 1 MB reply takes {longest:.2f} s: {name}, {shape!r}")
sys.exit(ratio > TARGET)

"""Recorded programs, chosen in the sandbox without their tests. recorded.py has the files' shape.

python -m benchmarks.programs FILE [FILE ...]
"""

import sys
from itertools import islice

from benchmarks.prose import report
from benchmarks.recorded import pools

POOLS = 4

for path in sys.argv[1:]:
    report(path, list(islice(pools(path), POOLS)), "code", ["every program graded"])

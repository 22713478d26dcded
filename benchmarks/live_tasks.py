"""Print the 150 tasks behind the live figures in docs/performance.md, as JSON Lines.

python benchmarks/live_tasks.py > arithmetic.jsonl
"""

import json

from margin_agents.batch.arithmetic import arithmetic_tasks

# Another seed than the demo's.
for task in arithmetic_tasks(per_level=50, seed=1):
    print(json.dumps({"id": task.id, "group": task.group, "question": task.prompt, "answer": task.truth}))

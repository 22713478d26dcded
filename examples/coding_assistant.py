"""Have several models write a function, test each in a sandbox, and repair once if none passes.

python examples/coding_assistant.py [MODEL ...]    # without names, the local models
"""

import sys

from margin_agents import Router, default_models
from margin_agents.coding import Assistant
from margin_agents.verify import CodeVerifier

TASK = "Write a function initials(name) that gives the upper-case first letter of each word, as one string."
TESTS = """
assert initials("ada lovelace") == "AL"
assert initials("  Grace  Brewster Hopper ") == "GBH"
assert initials("") == ""
"""

tests = CodeVerifier(source=TESTS)
print(f"Sandbox: {tests.sandbox.name}")

# Add store="margin.db" to keep what is learned about each model.
assistant = Assistant(Router(sys.argv[1:] or default_models()), tests)
attempt = assistant.write(TASK)
if attempt.failure is not None:
    print(f"None passed, so the failure goes back to the models:\n{attempt.failure}")
    attempt = assistant.repair(attempt)

for agent, check in attempt.checks.items():
    print(f"{agent}: {'passed' if check.passed else 'failed'}")
print("\nThis code passed:" if attempt.decision.verified else "\nNone passed. The best attempt:")
print(attempt.decision.answer)

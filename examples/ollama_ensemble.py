"""An ensemble of local Ollama models that learns how far to trust each.

ollama pull smollm2:135m && ollama pull smollm2:360m && ollama pull smollm2:1.7b
python examples/ollama_ensemble.py
"""

from margin_agents import Agent, Router

router = Router(
    [
        # Tiny models seldom state a usable confidence, so theirs is measured from samples.
        Agent("ollama_chat/smollm2:135m", confidence="consistency", samples=3, max_tokens=64),
        Agent("ollama_chat/smollm2:360m", confidence="consistency", samples=3, max_tokens=64),
        Agent("ollama_chat/smollm2:1.7b", max_tokens=64),
    ]
)

for a, b in [(3, 4), (7, 8), (12, 11), (23, 17), (48, 37)]:
    decision = router.ask(f"What is {a} * {b}?", kind="number")
    print(f"{a} * {b} = {decision.answer}, with probability {decision.probability:.0%} (truth: {a * b})")
    for response in decision.responses:
        print(f"  {response.agent}: {response.answer}, calibrated confidence {response.calibrated:.0%}")
    for failure in decision.failures:
        print(f"  {failure.agent} has no vote: {failure.error}")
    router.feedback(decision.id, truth=a * b)

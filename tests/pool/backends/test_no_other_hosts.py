"""A program that has set none of LiteLLM's variables reaches only the models that it names."""

import os
import subprocess
import sys

PROGRAM = """
import sys

def refuse_other_hosts(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] != "127.0.0.1":
        print("looked up", arguments[0])
        raise OSError("not a server of this test")

sys.addaudithook(refuse_other_hosts)
from margin_agents import Router

print(len(Router(["anthropic/a", "openai/b", "ollama_chat/c"]).ask("6 * 7?").responses))
"""


def test_an_ask_looks_up_no_other_host(server):
    clean = {k: v for k, v in os.environ.items() if not k.startswith("LITELLM_") and "proxy" not in k.lower()}
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM], env=clean | server.environment(), capture_output=True, text=True
    )
    assert done.stdout == "3\n", done.stderr

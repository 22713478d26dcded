"""Run generated code in a sandbox: to grade it by tests, and to tell which programs behave alike."""

from margin_agents.verify.python.kind import CodeKind
from margin_agents.verify.python.verifier import Check, CodeVerifier
from margin_agents.verify.sandbox.base import NoSandbox, Sandbox, SandboxError
from margin_agents.verify.sandbox.isolation import find_sandbox
from margin_agents.verify.sandbox.supervisor import Limits

__all__ = [
    "Check",
    "CodeKind",
    "CodeVerifier",
    "Limits",
    "NoSandbox",
    "Sandbox",
    "SandboxError",
    "find_sandbox",
]

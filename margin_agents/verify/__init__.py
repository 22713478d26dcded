"""Run generated code in a sandbox: to grade it by tests, and to tell which programs behave alike."""

from margin_agents.verify.isolation import find_sandbox
from margin_agents.verify.kind import CodeKind
from margin_agents.verify.sandbox import NoSandbox, Sandbox, SandboxError
from margin_agents.verify.supervisor import Limits
from margin_agents.verify.verifier import Check, CodeVerifier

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

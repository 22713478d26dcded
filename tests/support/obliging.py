"""A step for the loopback server that gives any request a reply of the shape it asks for."""

import json
import re

from tests.support.loopback import Reply

_SCHEMA = re.compile(r"JSON Schema:\n(.*)")
_LABELS = re.compile(r'\["(?:[^"\\]|\\.)*"(?:, "(?:[^"\\]|\\.)*")*\]')


def oblige(seen):
    """Calls a tool if it must, or has not yet. A string is the prompt, and a number its first number."""
    body = seen.body
    if "questions" in body:
        return Reply()
    system = [m["content"] for m in seen.messages if m["role"] == "system"] + [body.get("system", "")]
    system = "\n".join(one if isinstance(one, str) else "\n".join(b["text"] for b in one) for one in system)
    if tool := _tool_to_call(seen):
        schema = tool.get("parameters") or tool.get("input_schema") or {"type": "object"}
        return Reply(tool_calls=[(tool["name"], fitting(schema, seen.prompt))])
    if found := _SCHEMA.search(system):
        value = fitting(json.loads(found[1]), seen.prompt)
        return json.dumps({"answer": value, "confidence": 0.9} if '"confidence": <' in system else value)
    if "JSON" in system:
        return json.dumps({"answer": {"value": 42}, "confidence": 0.9})
    if "Write Python code" in system:
        return "```python\ndef solve():\n    return 42\n```\nConfidence: 90%"
    if asked := re.search(r'^Labels: .("[^"]*")', seen.prompt, re.M):
        return f"Answer: {json.loads(asked[1])}\nConfidence: 90%"
    labels = _LABELS.search(system)
    return f"Answer: {json.loads(labels[0])[0] if labels else 42}\nConfidence: 90%"


def _tool_to_call(seen):
    tools = [tool.get("function", tool) for tool in seen.body.get("tools") or []]
    choice = seen.body.get("tool_choice")
    if isinstance(choice, dict):
        forced = choice.get("function", choice).get("name")
        tools, choice = [tool for tool in tools if forced in (None, tool["name"])], choice["type"]
    answered = seen.messages[-1]["role"] == "tool" or "tool_result" in str(seen.messages[-1])
    wanted = choice in ("required", "any", "function", "tool") or (choice != "none" and not answered)
    return tools[0] if tools and wanted else None


def fitting(schema, prompt, root=None):
    root = root or schema
    if "$ref" in schema:
        return fitting(root["$defs"][schema["$ref"].rpartition("/")[2]], prompt, root)
    if "anyOf" in schema:
        return fitting(schema["anyOf"][0], prompt, root)
    if "enum" in schema or "const" in schema:
        return schema.get("enum", [schema.get("const")])[0]
    match schema.get("type", "object"):
        case "object":
            return {
                name: fitting(field, prompt, root) for name, field in schema.get("properties", {}).items()
            }
        case "array":
            return [fitting(schema.get("items", {}), prompt, root)]
        case "integer" | "number":
            return int(re.search(r"\d+|$", prompt)[0] or 1)
        case "boolean":
            return True
    return prompt

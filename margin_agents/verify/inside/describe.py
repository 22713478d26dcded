"""Print where this interpreter keeps its modules. It runs outside the sandbox, and imports none of them."""

from __future__ import annotations

import json
import site
import sys
from importlib.util import find_spec
from pathlib import Path


def editable_modules() -> dict[str, str]:
    """Find where editable installs lead. Many use an import hook, which leaves no trace in `sys.path`."""
    found = {}
    for origin in (file for entry in sys.path for file in Path(entry).glob("*.dist-info/direct_url.json")):
        if not json.loads(origin.read_bytes()).get("dir_info", {}).get("editable"):
            continue
        listed = origin.with_name("top_level.txt")
        names = listed.read_text("utf-8").split() if listed.exists() else [origin.parent.name.split("-")[0]]
        for name in filter(str.isidentifier, names):
            spec = find_spec(name)
            if spec:
                places = [*(spec.submodule_search_locations or []), spec.origin]
                if places[0]:
                    found[name] = places[0]
    return found


if __name__ == "__main__":
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != Path(__file__).resolve().parent]
    facts = {
        "executable": sys.executable,
        "version": sys.version_info[:2],
        "prefixes": [sys.prefix, sys.exec_prefix, sys.base_prefix, sys.base_exec_prefix],
        "path": sys.path,
        "user_base": site.getuserbase(),
        "editable": editable_modules(),
        "has_pytest": find_spec("pytest") is not None,
    }
    print("\n" + json.dumps(facts))

import subprocess

import pytest


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Makes a project out of {path: text}, and works in it."""
    root = tmp_path / "project"

    def make(files, *, git=False):
        # This environment's many pytest plugins would take seconds to load in each run.
        for name, text in {"pytest.ini": "[pytest]\naddopts = --disable-plugin-autoload\n", **files}.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        if git:
            subprocess.run(["git", "init", "-q", root], check=True)
        monkeypatch.chdir(root)
        return root

    return make

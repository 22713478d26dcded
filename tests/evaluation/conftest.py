import pytest
from click.testing import CliRunner

from margin_agents.cli import main
from margin_agents.evaluation import experiments


@pytest.fixture(autouse=True)
def few_cold_starts(monkeypatch):
    """They would take most of each test's time."""
    monkeypatch.setattr(experiments, "COLD_STARTS", 2)


@pytest.fixture
def cli():
    def run(*arguments, status=0):
        result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run

import json
import subprocess
import sys
from collections import Counter
from html.parser import HTMLParser

import pytest

from margin_agents.evaluation import write_trace
from tests.support.traces import joined, made_up

NAME = '<img src=x onerror="alert(1)">[bold]$\\frac$\x1b[2J'
GROUP = "</title><script>alert(2)</script>"


@pytest.fixture
def trace(tmp_path):
    pool, costs = {NAME: 0.9, "b": 0.5}, {NAME: 0.004, "b": 0.00025}
    parts = (made_up(pool, 30, group=group, seed=len(group), costs=costs) for group in ("easy", GROUP))
    write_trace(joined(*parts), path := tmp_path / "trace.jsonl.gz")
    return path


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = Counter(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.text += text


@pytest.mark.slow
def test_the_table_opens_with_the_verdict_and_names_stay_text(cli, trace):
    shown = cli("replay", trace, "--max-error", 0.2, "--details").stdout
    assert "its best agent" in shown.splitlines()[0]
    assert "[bold]" in shown and "\x1b" not in shown
    for expected in ("Majority vote", "Learned vote", "Oracle", "Online Platt", "$0.00425", "max_error=0.2"):
        assert expected in shown


def test_shift_as_json(cli, trace):
    result = json.loads(cli("replay", trace, "--shift", "easy", GROUP, "--shuffles", 3, "--json").stdout)
    assert result["shuffles"] == 3
    for method in ("raw", "temperature", "platt", "histogram", "online_platt", "window_histogram", "margin"):
        low, high = result["intervals"]["ece"][method]
        assert 0 <= low <= result["ece"][method] <= high <= 100


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "charts"),
    [(["--strategy", "cascade"], 7), (["--shift", "easy", GROUP], 4), (["--keep", 1], 0)],
)
def test_the_report_is_self_contained_and_names_stay_text(cli, trace, tmp_path, options, charts):
    cli("replay", trace, *options, "--report", tmp_path / "report.html")
    page = Page(tmp_path / "report.html")
    assert NAME.partition("\x1b")[0] in page.text
    assert not page.tags.keys() & {"script", "link", "iframe", "img"} and not page.links
    assert page.tags["svg"] == charts


def test_a_config_supplies_the_routers_options_and_flags_outrank_it(cli, trace, tmp_path):
    (config := tmp_path / "margin.toml").write_text('vote = "margin"\nmax_error = 0.3\n')
    result = json.loads(
        cli("replay", trace, "--config", config, "--max-error", 0.2, "--agent", "b", "--json").stdout
    )
    assert (result["pool"], result["max_error"], len(result["agents"])) == ("margin", 0.2, 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--shift", "a", "b", "--keep", 1], "separate"),
        (["--shift", "a", "b", "--vote", "margin"], "--vote has no effect"),
        (["--keep", 1, "--max-error", 0.1], "--max-error has no effect"),
        (["--store", "some.db"], "not both"),
        (["--report", "trace.csv"], ".html"),
        (["--report", "no/such/folder.html"], "no folder"),
    ],
)
def test_bad_usage(cli, trace, options, message):
    assert message in cli("replay", trace, *options, status=2).stderr


def test_without_the_extra_only_two_calibrators_are_missing(trace, tmp_path):
    code = "import sys; sys.modules.update(scipy=None); from margin_agents.cli import main; main()"
    options = ["--shuffles", "0", "--json", "--report", tmp_path / "report.html"]
    plain = subprocess.run(
        [sys.executable, "-c", code, "replay", trace, *options], capture_output=True, text=True
    )
    assert set(json.loads(plain.stdout)["ece"]) == {
        "raw",
        "histogram",
        "online_platt",
        "window_histogram",
        "margin",
    }
    assert "pip install '.[replay]'" in plain.stderr
    assert Page(tmp_path / "report.html").tags["svg"] == 7


def test_right_answers_that_differ_in_spelling_are_noted(cli, tmp_path):
    rows = [
        f"q{n},{agent},{answer},0.9,yes"
        for n in range(4)
        for agent, answer in [("a", "Oslo"), ("b", "oslo.")]
    ]
    (path := tmp_path / "trace.csv").write_text("\n".join(["task,agent,answer,confidence,correct", *rows]))
    assert "In 4 of 4 tasks, right answers differ only in case" in cli("replay", path).stderr

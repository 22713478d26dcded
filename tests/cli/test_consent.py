import io

from margin_agents.cli.consent import Consent


def test_a_piped_answer_is_read_where_select_takes_only_sockets(monkeypatch):
    def as_on_windows(*arguments):
        raise OSError(10038, "not a socket")

    monkeypatch.setattr("select.select", as_on_windows)
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
    consent = Consent(given=False)
    consent.check_possible()
    assert consent.given("Change it?")

"""Two servers on one PostgreSQL, which goes away and comes back."""

from margin_agents import Router
from tests.server.clients import error_of


def test_an_outage_loses_no_answer_and_needs_no_restart(serve, upstream, postgres):
    store = postgres.new_database()
    one, other = (serve(Router([upstream.agent("openai/a")], store=store)) for _ in range(2))
    doubting = serve(Router([upstream.agent("openai/a")], store=store, max_error=0.01))
    earlier = one.create().id

    postgres.crash()
    try:
        unrecorded = one.chat()
        error = error_of(unrecorded, 424)
        assert (error["reply"]["content"], error["margin"]["id"]) == ("Hello.", "")
        assert unrecorded.headers["x-should-retry"] == "false"
        assert "hunter2" not in unrecorded.text

        abstained = error_of(doubting.chat(), 424)
        assert abstained["reply"]["content"] is None and "Hello." not in abstained["message"]

        feedback = other.feedback(id=earlier, correct=True)
        assert error_of(feedback, 503)["code"] == "store_unavailable"
        assert "retry-after" in feedback.headers
        assert "postgresql" not in error_of(one.http.get("/health"), 503)["message"]
    finally:
        postgres.start()

    assert one.is_up()
    assert other.feedback(id=earlier, correct=True).json()["recorded"]
    assert not one.feedback(id=earlier, correct=True).json()["recorded"]
    assert one.create().margin["evidence"] == 1

import json

import pytest

from tests.support.streams import RECORDED, STREAMS, predictions


@pytest.mark.slow
@pytest.mark.parametrize("name", STREAMS)
def test_the_router_predicts_what_is_on_record(name):
    now, recorded = predictions(name), json.loads(RECORDED.read_text())[name]
    assert [row[:-1] for row in now] == [row[:-1] for row in recorded]
    assert [row[-1] for row in now] == pytest.approx([row[-1] for row in recorded], abs=1e-5)

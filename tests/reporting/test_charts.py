from xml.etree import ElementTree

import pytest

from margin_agents.reporting.charts import Chart, round_scale, scale, slots

HOSTILE = '"><script>alert(1)</script>'


@pytest.mark.parametrize(("highest", "top"), [(0, 0.4), (0.0031, 0.0032), (4, 4), (41, 80), (390, 400)])
def test_a_round_scale_holds_the_highest_value(highest, top):
    assert round_scale(highest, str).high == pytest.approx(top)


def test_marks_lie_where_the_axes_say():
    chart = Chart(
        "Title", "Note", scale(0, 10, "{:g}".format, steps=2), scale(50, 100, "y{:g}".format, steps=1)
    )
    chart.dot("pool", (5, 100), "")
    chart.box("pool", (5, 50), (10, 100), "")
    svg = ElementTree.fromstring(chart.svg())
    ticks = {text.text: text.attrib for text in svg.iter("text")}
    dot, box = svg.find("circle").attrib, svg.find("rect").attrib
    assert (dot["cx"], dot["cy"]) == (box["x"], box["y"]) == (ticks["5"]["x"], ticks["y100"]["y"])
    assert float(box["x"]) + float(box["width"]) == float(ticks["10"]["x"])
    assert float(box["y"]) + float(box["height"]) == float(ticks["y50"]["y"])


def test_every_text_stays_text():
    chart = Chart(HOSTILE, HOSTILE, slots([HOSTILE]), slots([HOSTILE]), legend=[(HOSTILE, "pool")])
    chart.dot("pool", (0, 0), HOSTILE)
    chart.box("pool", (0, 0), (0.5, 0.5), HOSTILE)
    chart.label((0, 0), HOSTILE)
    figure = ElementTree.fromstring(chart.__html__())
    assert not list(figure.iter("script"))
    assert list(figure.itertext()).count(HOSTILE) == 8

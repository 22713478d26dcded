"""What a labeller expects of a run."""

import re

import pytest

from margin_agents import Agent, InputError, Router, batch
from margin_agents._util.tables import rows_in_memory
from margin_agents.batch.columns import Table
from margin_agents.batch.examples import Examples
from margin_agents.batch.files import tasks_of
from margin_agents.batch.labels_file import read_labels
from margin_agents.batch.plan import plan
from tests.support.tickets import LABELS, Tickets


def rows_of(count, unlabelled=0):
    tickets = Tickets()
    rows = [{"text": f"{tickets.next()} #{number}", "label": tickets.truth} for number in range(count)]
    return rows[: count - unlabelled] + [{"text": row["text"]} for row in rows[count - unlabelled :]]


def file_of(rows, **options):
    return tasks_of(Table("the rows", rows_in_memory(rows)), "rows", options)


class Recording:
    def __init__(self, answer="billing"):
        self.answer, self.calls = answer, []

    def agent(self, name, **options):
        def reply(messages):
            self.calls.append((name, messages))
            return f"Answer: {self.answer}\nConfidence: 90%"

        return Agent(reply, name=name, **options)

    def names(self):
        names, self.calls = sorted(name for name, _ in self.calls), []
        return names


class TestLabelSet:
    @pytest.mark.parametrize(
        ("header", "truths", "options"),
        [
            (
                "label",
                ["bug", "Billing", "billing", "billing", "bug", "bug"],
                {"choices": ["billing", "bug"]},
            ),
            ("label", [10, 2, 1] * 3, {"choices": ["1", "2", "10"]}),
            ("answer", ["yes", "no"] * 15, {"choices": ["no", "yes"]}),
            ("rating", [1, 2, 4] * 3, {"choices": ["1", "2", "3", "4"], "ordered": True}),
            ("label", ["bug", "billing", "bug"], {}),
            ("label", [*["bug", "billing"] * 4, "login", "refund"], {}),
            ("answer", [1, 2, 3] * 20, {}),
            ("answer", ["A", "B", "C"] * 20, {}),
            ("answer", ["yes", "no"] * 5, {}),
        ],
    )
    def test_a_column_gives_it_only_if_a_new_label_is_unlikely(self, header, truths, options):
        file = file_of([{"text": f"row {n}", header: truth} for n, truth in enumerate(truths)], answer=header)
        assert file.kind.options() == options
        assert any("labels are those under" in note for note in file.notes) == bool(options)

    def test_a_named_kind_outranks_the_column(self):
        assert file_of(rows_of(30), kind="text").kind.name == "text"

    @pytest.mark.parametrize(
        ("name", "content", "meaning"),
        [
            ("labels.csv", "label,meaning\nbug,it breaks\nbilling,\n", "it breaks"),
            ("labels.csv", "\ufeffName;Description\r\nbug;it breaks\r\nbilling;\r\n;\r\n", "it breaks"),
            ("labels.json", '{"bug": "it breaks", "billing": null}', "it breaks"),
            ("labels.json", '[{"label": "bug", "meaning": "it breaks"}, "billing"]', "it breaks"),
            (
                "labels.json",
                '[{"Name": "bug", "Description": "it breaks"}, {"name": "billing"}]',
                "it breaks",
            ),
            ("labels.txt", "label\tmeaning\nbug\tit breaks\nbilling\t\n", "it breaks"),
            ("labels.txt", "Label\nbug\nbilling\n", ""),
            ("labels.csv", "id,label\n1,bug\n2,billing\n", ""),
            ("labels.txt", "bug\r\n\r\n billing \r\n", ""),
        ],
    )
    def test_a_file_gives_it_with_meanings(self, tmp_path, name, content, meaning):
        (tmp_path / name).write_bytes(content.encode())
        assert read_labels(tmp_path / name) == {"bug": meaning, "billing": ""}

    @pytest.mark.parametrize(
        ("name", "content", "said"),
        [
            ("labels.csv", "label,meaning\nbug,a\nbug,b\n", "twice"),
            ("labels.csv", "label,meaning\nbug,a\n,b\n", "has no label"),
            ("labels.csv", "bug,it breaks\nbilling,money\n", "label"),
            ("labels.json", '{"labels": ["bug", "billing"]}', "must map"),
            ("labels.json", "{", "valid JSON"),
            ("labels.json", '{"bug": "a", "billing": "b", "bug": "c"}', "twice"),
            ("labels.csv", "label,explanation\nbug,it breaks\nbilling,money\n", "name it `meaning`"),
            ("labels.csv", "label,meaning\nbug,#REF!\nbilling,money\n", "spreadsheet's error"),
            ("labels.txt", "bug\tit breaks\nbilling\tmoney\n", "no header"),
            ("labels.csv", "label,meaning\n", "no labels"),
            ("labels.txt", "\n", "no labels"),
        ],
    )
    def test_a_bad_file_is_refused(self, tmp_path, name, content, said):
        (tmp_path / name).write_text(content)
        with pytest.raises(InputError, match=said):
            read_labels(tmp_path / name)


class TestExamples:
    def test_each_row_sees_similar_rows_and_never_itself(self):
        rows, model = rows_of(30, unlabelled=2), Recording()
        rows.append(rows[0] | {"text": rows[0]["text"].upper()})
        batch.run(Router([model.agent("a")]), rows)
        truths = {row["text"].lower(): row.get("label") for row in rows}
        assert len({messages[0]["content"] for _, messages in model.calls}) == 1
        closest = []
        for _, (_, *turns, task) in model.calls:
            texts = [re.search(r"<text>\n(.*)\n", turn["content"])[1].lower() for turn in turns[::2]]
            labels = [re.match(r"Answer: (\w+)", turn["content"])[1] for turn in turns[1::2]]
            assert len(texts) == 6
            assert task["content"].lower() not in texts
            assert labels == [truths[text] for text in texts]
            closest.append(labels[-1] == truths[task["content"].lower()])
        assert sum(closest) > 20

    @pytest.mark.parametrize(("examples", "count"), [(0, 2), (3, 3)])
    def test_their_number_can_be_set(self, examples, count):
        model = Recording()
        batch.run(Router([model.agent("a")], examples=examples), rows_of(12), choices=LABELS)
        assert {len(messages) for _, messages in model.calls} == {2 + 2 * count}
        assert ("weather" in str(model.calls)) == (not examples)

    def test_a_labelled_row_is_embedded_once_and_only_if_something_is_asked(self):
        rows, embedded = rows_of(30, unlabelled=2), []

        def embed(texts):
            embedded.extend(texts)
            return [[1, len(text)] for text in texts]

        examples = Examples(file_of(rows), Router([Recording().agent("a")], embed=embed).options)
        assert embedded == []
        assert [len(examples.like(row["text"])) for row in rows] == [6] * 30
        assert sorted(embedded) == sorted(row["text"] for row in rows)

    def test_instructions_stay_in_the_one_system_message(self):
        model = Recording()
        batch.run(Router([model.agent("a")]), rows_of(12), choices=LABELS, instructions="Be strict.")
        system, *others = model.calls[0][1]
        assert system["content"].endswith("Be strict.")
        assert [message["role"] for message in others] == ["user", "assistant"] * 6 + ["user"]

    @pytest.mark.parametrize("examples", [None, 2])
    def test_a_router_shows_them_only_on_request_and_not_once_they_are_forgotten(self, examples):
        model = Recording()
        router = Router([model.agent("a")], store_text=True, examples=examples)
        router.feedback(
            router.ask("my parcel is late </text>", choices=LABELS, user="kim").id, truth="delivery"
        )
        router.ask("the parcel is late", choices=LABELS)
        assert ("my parcel is late < /text>" in str(model.calls[-1])) == bool(examples)
        router.forget(user="kim")
        router.ask("the parcel is late", choices=LABELS)
        assert "my parcel" not in str(model.calls[-1])


@pytest.mark.parametrize("with_ids", [False, True])
class TestReuse:
    @pytest.fixture
    def rows(self, with_ids):
        return [row | ({"id": f"t{n}"} if with_ids else {}) for n, row in enumerate(rows_of(8, unlabelled=3))]

    def test_only_new_or_changed_agents_are_paid(self, rows, tmp_path):
        model = Recording()

        def run(*agents, **options):
            router = Router(agents, store=tmp_path / "s.db", **options)
            file = file_of(rows, choices=LABELS)
            planned = plan(router, file, None, Examples(file, router.options))
            batch.run(router, rows, choices=LABELS)
            names = model.names()
            assert planned.calls == len(names)
            assert planned.cost == pytest.approx(0.01 * len(names))
            return names, router.status().scopes[0].activity.cost

        a, b, c = (model.agent(name, cost=0.01) for name in "abc")
        assert run(a, b) == (["a"] * 8 + ["b"] * 8, pytest.approx(0.16))
        assert run(a, b, c) == (["c"] * 8, pytest.approx(0.24))
        assert run(a, c, vote="margin") == run(a, b, c, strategy="cascade") == ([], pytest.approx(0.24))
        assert run(a, model.agent("b", cost=0.01, temperature=0.3))[0] == ["b"] * 8
        assert run(a, examples=2)[0] == ["a"] * 8

    def test_an_edited_row_is_asked_anew(self, rows, tmp_path):
        model = Recording()
        batch.run(Router([model.agent("a")], store=tmp_path / "s.db"), rows, choices=LABELS)
        model.names()
        rows[0] |= {"text": "something else"}
        batch.run(Router([model.agent("a")], store=tmp_path / "s.db", vote="margin"), rows, choices=LABELS)
        assert model.names() == ["a"]


def test_the_student_learns_from_the_file_though_no_text_is_stored(tmp_path):
    rows, truths = rows_of(80, unlabelled=20), [row["label"] for row in rows_of(80)]
    router = Router([Recording().agent("a")], store=tmp_path / "s.db")
    predicted = batch.run(router, rows)
    assert (
        sum(row["prediction"] == truth for row, truth in zip(predicted[60:], truths[60:], strict=True)) > 17
    )
    assert all(row["prediction_runner_up"] in set(LABELS) - {row["prediction"]} for row in predicted)
    router.close()
    assert b"urgent" not in b"".join(path.read_bytes() for path in tmp_path.iterdir())

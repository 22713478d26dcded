import csv
import gzip
import json

import pytest

from margin_agents._util import tables
from margin_agents._util.tables import text
from margin_agents.errors import InputError

COLUMNS = {"bird": ("species", "name"), "wing_span": ()}
ROWS = [{"bird": "Heron, grey", "wing_span": "185"}, {"bird": "M\u00f6we", "wing_span": "100"}]
CSV = 'bird,wing_span\n"Heron, grey",185\nM\u00f6we,100\n'
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "birds"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return list(tables.read_rows(path, COLUMNS, required=COLUMNS))

    return read


@pytest.mark.parametrize(
    ("content", "lines"),
    [
        (CSV, [2, 3]),
        ("\ufeff" + CSV.replace("\n", "\r\n"), [2, 3]),
        (CSV.replace("\n", "\r"), [2, 3]),
        ("sep=;\nSpecies ; WING SPAN;\nHeron, grey; 185;\n;;\nM\u00f6we;100;", [3, 5]),
        ("[Draft] Birds, by size\n\nWing-span\tname\n185\tHeron, grey\n\n100\tM\u00f6we\n", [4, 6]),
        ('note,bird,wing_span\n"two\nlines","Heron, grey",185\nnote,bird,wing_span\n,M\u00f6we,100', [2, 5]),
        (gzip.compress(CSV.encode(), mtime=0), [2, 3]),
        (LINES, [1, 2]),
        ("\ufeff\n" + LINES.replace("\n", "\r\n\r\n").replace("bird", "Species"), [2, 4]),
        (gzip.compress(LINES.encode(), mtime=0), [1, 2]),
        (json.dumps(ROWS), [1, 1]),
        (json.dumps(ROWS, indent=2), [2, 6]),
    ],
)
@pytest.mark.parametrize("chunk", [8, 1 << 20])
def test_files_as_people_save_them(read, monkeypatch, content, lines, chunk):
    monkeypatch.setattr(text, "_CHUNK", chunk)
    rows = read(content)
    assert [row.values for row in rows] == ROWS
    assert [row.line for row in rows] == lines


def test_the_best_name_wins_and_blanks_are_missing(read):
    (row,) = read('{"name": "Hal", "species": "heron", "wing_span": null}')
    assert row.values == {"bird": "heron"}
    assert row.source["name"] == "Hal"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("bird,weight\nheron,2\n", "no header with the columns: wing_span"),
        ("", "no header"),
        ("bird,Bird,wing_span\n", "two columns"),
        (CSV + "Heron, purple,135\n", "line 4: more cells"),
        (CSV + '"Egret,90\nStork,200\n', "line 4: broken quoting"),
        (LINES + '{"bird": \n' + LINES, "line 3: not valid JSON"),
        (LINES + "7\n", "line 3: each row must be a JSON object"),
        (json.dumps(ROWS)[:-1], "cut off"),
        (gzip.compress(LINES.encode(), mtime=0)[:-9], "gzip"),
        (CSV.encode("cp1252"), "not UTF-8"),
        (CSV.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_broken_file_is_explained(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_row_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(text, "_CHUNK", 8)
    monkeypatch.setattr(text, "MAX_ROW", 60)
    for content in (json.dumps({"bird": "x" * 99}), f"bird,wing_span\n{'x' * 99},1\n"):
        with pytest.raises(InputError, match="longer than 60"):
            read(content)


def test_a_missing_file_is_explained(tmp_path):
    with pytest.raises(InputError, match="Check the path"):
        list(tables.read_rows(tmp_path / "nowhere.csv", COLUMNS, required=()))


@pytest.mark.parametrize("theirs", [10, 131_072])
def test_the_programs_own_limit_on_a_csv_cell_is_neither_changed_nor_in_the_way(tmp_path, theirs):
    (path := tmp_path / "birds.csv").write_text(
        f"bird,wing_span,a rather long header\n{'x' * 200_000},1\nb,2"
    )
    usual = csv.field_size_limit(theirs)
    try:
        rows = tables.read_rows(path, COLUMNS, required=COLUMNS)
        assert [(len(row.values["bird"]), csv.field_size_limit()) for row in rows] == [
            (200_000, theirs),
            (1, theirs),
        ]
        assert csv.field_size_limit() == theirs
    finally:
        csv.field_size_limit(usual)

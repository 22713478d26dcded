import csv
import gzip
import json

import pytest

from margin_agents._util import tables
from margin_agents._util.tables import limits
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
        ("\n".join(json.dumps(row, indent=2) for row in ROWS), [1, 5]),
        (LINES.replace("\n", ",\n\ufeff"), [1, 2]),
        (f"```csv\n{CSV}```\n", [3, 4]),
        (f"\n```\n{LINES}```", [3, 4]),
    ],
)
def test_files_as_people_save_them(read, content, lines):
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
        (f"{CSV}```\nEnjoy!", "line 4: this is a Markdown fence"),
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


def test_a_fence_within_a_cell_is_part_of_it(read):
    (row,) = read('bird,wing_span\n"```\nheron\n```\n",185')
    assert row.values["bird"] == "```\nheron\n```"


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_file_past_the_limit_is_refused(read, monkeypatch, pack):
    content = (LINES * 100).encode()
    monkeypatch.setattr(limits, "MAX_BYTES", len(content))
    assert len(read(pack(content))) == 200
    with pytest.raises(InputError, match=r"more than .* MB of text\. Split it"):
        read(pack(content + b"\n"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("bird,wing_span\n" + "a,1\n" * 11, "more than 10 rows"),
        ('{"bird": "a"}\n' * 11, "more than 10 rows"),
        ("bird,wing_span" + ",c" * 20 + "\n" + "a\n" * 5, "more than 100 cells"),
        ('{"bird": [' + "0," * 101 + "0]}", "more than 100 cells"),
    ],
)
def test_too_many_rows_or_cells_are_refused_before_any_is_kept(tmp_path, monkeypatch, content, message):
    monkeypatch.setattr(limits, "MAX_ROWS", 10)
    monkeypatch.setattr(limits, "MAX_CELLS", 100)
    (path := tmp_path / "birds").write_text(content)
    with pytest.raises(InputError, match=message):
        next(tables.read_rows(path, COLUMNS))


def test_lines_within_a_cell_are_not_rows(read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 10)
    assert len(read("bird,wing_span\n" + '"a\nb\nc",1\n' * 10)) == 10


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


def sources(tmp_path, content):
    (path := tmp_path / "birds.csv").write_text(content)
    return [row.source for row in tables.read_rows(path, COLUMNS)]


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("a,b\nbird,wing_span\n", [{"a": "bird", "b": "wing_span"}]),
        (
            "Seen today\nOn,Monday\na,b,c\n1,2,3\n4,5,6\n",
            [dict(zip("abc", row, strict=True)) for row in ("123", "456")],
        ),
        (",,Birds\na,b,c\n1,2,3\n", [{"a": "1", "b": "2", "c": "3"}]),
        (",bird\n0,heron\n", [{"column (1)": "0", "bird": "heron"}]),
        ("Mine,\na,b\n1,\n2,\n3,\n", [{"a": cell, "b": ""} for cell in "123"]),
        ("bird\nheron\nowl; tawny\n", [{"bird": "heron"}, {"bird": "owl; tawny"}]),
        ("bird\nheron, grey\nowl\n", [{"bird": "heron, grey"}, {"bird": "owl"}]),
        ("a;b\n1,5;2\n3,5;4\n", [{"a": "1,5", "b": "2"}, {"a": "3,5", "b": "4"}]),
        ('a,b\n1,"x;y\nx;y\nx;y\nx;y"\n', [{"a": "1", "b": "x;y\nx;y\nx;y\nx;y"}]),
        ('a,"Seen\nby",c\n1,2,3\n', [{"a": "1", "Seen\nby": "2", "c": "3"}]),
    ],
)
def test_the_header_is_found_by_place_and_width(tmp_path, content, rows):
    assert sources(tmp_path, content) == rows


def test_a_header_that_is_narrower_than_its_rows_is_not_passed_over(tmp_path):
    with pytest.raises(InputError, match="could be line 1 or the wider line 2"):
        sources(tmp_path, "bird,b\nname,2,3\n4,5,6\n")


@pytest.mark.parametrize("before", [None, "as it was"])
def test_a_file_is_written_whole_or_not_at_all(tmp_path, before):
    path = tmp_path / "out.csv"
    if before:
        path.write_text(before)

    def rows():
        yield {"a": "x" * 100_000}
        assert (path.read_text() if path.exists() else None) == before
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tables.write_rows(path, ["a"], rows())
    assert [file.read_text() for file in tmp_path.iterdir()] == ([before] if before else [])


@pytest.mark.parametrize(
    ("written", "cell"),
    [
        ("00731", "731"),
        ("1.50", "1,5"),
        ("+4912345", "4912345"),
        ("12e3", "1.20E+04"),
        ("4006381333931", "4.00638E+12"),
        ("4006381333931234567", "4006381333931230000"),
        ("0.123456789012", "0.123456789"),
        ("12.5%", "12.50%"),
        ("true", "TRUE"),
        ("2026-03-01", "3/1/2026"),
        ("2026-03-01", "01.03.26"),
        ("03/01/2026", "3/1/2026"),
        ("1 March 2026", "01-Mar-26"),
        ("2026-03-01 14:05:33", "3/1/2026 14:05"),
        ("09:30", "9:30:00 AM"),
        ("1/2", "2-Jan"),
        ("3-4", "2026-03-04"),
        ("SEPT2", "2-Sep"),
    ],
)
def test_what_a_spreadsheet_respells_is_the_same(written, cell):
    assert tables.is_respelling(written, cell)


@pytest.mark.parametrize(
    ("written", "cell"),
    [
        ("731", "00731"),
        ("00731", "732"),
        ("1.54", "1.5"),
        ("1.1", "1.10"),
        ("4006381333931", "4006381333932"),
        ("4006381333931", "4006381333930"),
        ("4006381333931", "4.10638E+12"),
        ("4006381333931", "4000000000000"),
        ("true", "FALSE"),
        ("Bug", "bug"),
        ("2026-03-01", "2026-01-03"),
        ("2026-03-01", "3-Jan-26"),
        ("2026-03-01", "3/2/2026"),
        ("2026-03-01", "1926-03-01"),
        ("03/01/2026", "01/03/2026"),
        ("1.2.3", "1.2"),
        ("1.2", "1.2.3"),
        ("1-2", "1/2"),
        ("9:30", "9:30 PM"),
    ],
)
def test_a_correction_is_no_respelling(written, cell):
    assert not tables.is_respelling(written, cell)


def test_a_private_file_is_private_while_it_is_replaced(tmp_path):
    def rows():
        yield {"a": 1}
        assert [file.stat().st_mode & 0o077 for file in tmp_path.iterdir()] == [0, 0]

    (tmp_path / "rows.csv").touch(0o600)
    tables.write_rows(tmp_path / "rows.csv", ["a"], rows())

import datetime
import zipfile

import openpyxl
import pytest
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS

from margin_agents._util.tables import limits, read_rows, write_rows
from margin_agents._util.tables.formats import formatted
from margin_agents.errors import InputError

DAY = datetime.datetime(2026, 3, 1)
PHONE = r"[<=9999999]###\-####;\(###\)\ ###\-####"
ACCOUNTING = r'_("$"* #,##0.00_);_("$"* \(#,##0.00\);_("$"* "-"??_);_(@_)'


@pytest.mark.parametrize(
    ("stored", "number_format", "value", "shown"),
    [
        (0.4, "0.0%_);(0.0%)", "40%", "40.0%"),
        (-0.125, "0%;[Red]-0%", "-12.5%", "-13%"),
        (40, '0.0"%"', 40, "40.0%"),
        (2139, "00000", "02139", None),
        (42, '"INV-"0000', "INV-0042", None),
        (21391234, r"00000\-0000", "02139-1234", None),
        (5550123, PHONE, "555-0123", None),
        (6175550123, PHONE, "(617) 555-0123", None),
        (-1200.5, ACCOUNTING, -1200.5, "$(1,200.50)"),
        (0, ACCOUNTING, 0, None),
        (9.5, r"#,##0.00\ [$EUR-407]", 9.5, "9.50 EUR"),
        (2.675, "0.00", 2.675, "2.68"),
        (2_540_000, '0.0,,"M"', 2_540_000, "2.5M"),
        (12, 'General" kg"', 12, "12 kg"),
        (1.75, "# ?/?", 1.75, "1 3/4"),
        (0.5, "?/8", 0.5, "4/8"),
        (12000, "0.00E+00", 12000, None),
        (0, '"yes";;"no"', "no", None),
        (7, ";;;", 7, None),
        (DAY, "mm-dd-yy", DAY.date(), None),
        (DAY, "dddd, d mmm yy", DAY.date(), "Sunday, 1 Mar 26"),
        (DAY, "[$-407]mmmm yyyy", DAY.date(), None),
        (datetime.time(14, 5), "h:mm AM/PM", datetime.time(14, 5), "2:05 PM"),
        (datetime.time(0, 4, 7), "mm:ss", datetime.time(0, 4, 7), "04:07"),
        (datetime.timedelta(minutes=1565), "[h]:mm", datetime.timedelta(minutes=1565), "26:05"),
    ],
)
def test_a_format_is_applied(stored, number_format, value, shown):
    assert formatted(stored, number_format) == (value, shown)


@pytest.fixture
def read(tmp_path):
    """Read a workbook of a header and one row, with more XML after that row or after all rows."""

    def read(rows="", after="", text="x"):
        book = openpyxl.Workbook()
        book.active.append(["a", "b"])
        book.active.append([text, 1])
        book.save(tmp_path / "plain.xlsx")
        with (
            zipfile.ZipFile(tmp_path / "plain.xlsx") as plain,
            zipfile.ZipFile(tmp_path / "made.xlsx", "w", zipfile.ZIP_DEFLATED) as made,
        ):
            for name in plain.namelist():
                more = f"{rows}</sheetData>{after}".encode()
                made.writestr(name, plain.read(name).replace(b"</sheetData>", more))
        return [row.source for row in read_rows(tmp_path / "made.xlsx", {})]

    return read


def rows_in(column, numbers):
    return "".join(f'<row r="{n}"><c r="{column}{n}"><v>{n}</v></c></row>' for n in numbers)


def merged(*ranges):
    return "<mergeCells>" + "".join(f'<mergeCell ref="{cells}"/>' for cells in ranges) + "</mergeCells>"


def test_gaps_and_merged_ranges_cost_only_their_filled_rows(read):
    rows = read(rows_in("B", [1_000_000]), merged("A2:A1048576", "C1:XFD1048576"))
    assert rows == [{"a": "x", "b": 1}, {"a": "x", "b": 1_000_000}]


def test_what_a_merged_cell_hides_is_not_read(read):
    assert read(rows_in("B", [3]), merged("B2:B3"))[1]["b"] == 1


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"rows": rows_in("A", [2_000_000_000])}, "more than 2,000,000 rows"),
        ({"rows": rows_in("XFD", range(3, 2000))}, "reaches to column XFD"),
        ({"rows": "<row>" + "<c/>" * 200_000 + "</row>"}, "XML elements for each of its bytes"),
        ({"after": " " * 2_000_000}, "more than 1 MB of text"),
        ({"rows": rows_in("B", range(3, 99)), "after": merged("A2:A99"), "text": "x" * 30_000}, "1 MB"),
        ({"rows": rows_in("B", [3, 4]), "after": merged("A2:A4", "A3:A4")}, "overlaps"),
        ({"rows": '<row><c t="s"><v>99</v></c></row>'}, "no readable workbook"),
    ],
    ids=["far", "wide", "dense", "large", "repeated", "overlapping", "broken"],
)
def test_a_workbook_that_expands_is_refused(read, monkeypatch, parts, message):
    monkeypatch.setattr(limits, "MAX_BYTES", 1_000_000)
    with pytest.raises(InputError, match=message):
        read(**parts)


def test_text_that_looks_like_an_escape_or_like_the_header_comes_back(tmp_path):
    rows = [{"a": "First_x0020_Name", "b": "_x005F_ _x0041\r"}, {"a": "a", "b": None}]
    write_rows(tmp_path / "rows.xlsx", ["a", "b"], rows)
    assert [row.source for row in read_rows(tmp_path / "rows.xlsx", {})] == rows


def test_a_shared_string_is_unescaped_once(tmp_path):
    write_rows(tmp_path / "plain.xlsx", ["a"], [])
    listed = f'<Override PartName="/xl/texts.xml" ContentType="{SHARED_STRINGS}"/>'
    with (
        zipfile.ZipFile(tmp_path / "plain.xlsx") as plain,
        zipfile.ZipFile(tmp_path / "made.xlsx", "w") as made,
    ):
        made.writestr(
            "xl/texts.xml", f'<sst xmlns="{SHEET_MAIN_NS}"><si><t>A_x005F_x0020_B_x000D_C</t></si></sst>'
        )
        for name in plain.namelist():
            part = plain.read(name).decode().replace("</Types>", f"{listed}</Types>")
            made.writestr(name, part.replace("</sheetData>", '<row><c t="s"><v>0</v></c></row></sheetData>'))
    assert [row.source for row in read_rows(tmp_path / "made.xlsx", {})] == [{"a": "A_x0020_B\rC"}]

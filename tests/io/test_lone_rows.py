"""No row changes how many others are read, and a folder's files are each read once."""

import polars as pl
import pytest

from support.cells import read_table
from tabveil import Dialect, TabveilError
from tabveil.io.read.cells import remark_lines

ROWS = "".join(f"{i},n{i},{i % 7}\n" for i in range(40))


def rows(folder, text):
    (folder / "t.csv").write_bytes(text.encode())
    return read_table(folder / "t.csv", Dialect(header_row=1)).rows


@pytest.mark.parametrize("odd", ['1,"x\n', '1,n,z,\n1,"x,z\n'])
@pytest.mark.parametrize("between", ["", ROWS])
def test_an_open_quote_never_swallows_rows_silently(odd, between, tmp_path):
    with pytest.raises(TabveilError, match="look like rows"):
        rows(tmp_path, f'age,name,h\n{ROWS * 20}{odd}{between}2,m,5"\n')


def test_a_first_cell_may_span_two_lines(tmp_path):
    assert rows(tmp_path, f'age,name,h\n{ROWS}"one\ntwo",m,5\n') == 41


@pytest.mark.parametrize("header", ['age,"na\nme",h', 'age,name,h"', '\ufeff"a\rge",name,h'])
def test_the_header_alone_decides_the_line_ends(header, tmp_path):
    assert rows(tmp_path, f"{header}\n1,a\rb,z\n{ROWS}") == 41


def test_a_folders_parts_are_known_by_their_content(tmp_path):
    names = ["a.parquet", "b.PQ", "000000_0", "_temporary/c.parquet", ".d.parquet"]
    for name in names:
        path = tmp_path / "_site=x" / name
        path.parent.mkdir(exist_ok=True)
        pl.Series("^a$", [name], pl.Enum([name])).to_frame().write_parquet(path)
    (tmp_path / "README").write_text("notes")
    assert set(read_table(tmp_path).cells["^a$"].texts) == set(names[:3])


@pytest.mark.parametrize("mark", ["_delta_log", ".hoodie", "metadata/v1.metadata.json"])
def test_a_table_that_keeps_old_versions_of_its_rows_is_refused(mark, tmp_path):
    pl.DataFrame({"a": [1]}).write_parquet(tmp_path / "a.parquet")
    (tmp_path / mark).mkdir(parents=True)
    with pytest.raises(TabveilError, match="counted several times"):
        read_table(tmp_path)


def table_of(folder, text, encoding="utf-8", **dialect):
    (folder / "t.csv").write_bytes(text.encode(encoding))
    table = read_table(folder / "t.csv", Dialect(**dialect))
    return table, " ".join(remark_lines(table.remarks))


def test_line_feeds_among_crlf_rows_are_refused_until_the_line_end_is_given(tmp_path):
    text = f"age,name,h\n{ROWS}".replace("\n", "\r\n") + "1,a,2" + "\n3,b,4" * 300 + "\r\n"
    with pytest.raises(TabveilError, match=r"Line 42 .*--line-end"):
        table_of(tmp_path, text)
    assert [table_of(tmp_path, text, line_end=x)[0].rows for x in ("crlf", "any")] == [41, 341]
    with pytest.raises(TabveilError, match="--line-end"):
        table_of(tmp_path, text + "5,c,6\n7,d,8\n")


def test_line_feeds_from_some_line_to_the_last_are_rows_and_are_remarked_on(tmp_path):
    table, remarks = table_of(tmp_path, f"age,name,h\n{ROWS}".replace("\n", "\r\n") + ROWS)
    assert table.rows == 80 and "From line 42 on" in remarks and "--line-end" in remarks


@pytest.mark.parametrize("first", ["1,a\rb,2\n", "1,a,2\r\n", "1,a,2\r"])
def test_with_no_header_the_first_person_does_not_set_the_line_ends(first, tmp_path):
    with pytest.raises(TabveilError, match="--line-end"):
        table_of(tmp_path, first + ROWS, header_row=0, separator=",")
    assert table_of(tmp_path, first + ROWS, header_row=0, line_end="lf")[0].rows in (40, 41)


def test_a_quote_that_takes_in_short_rows_is_refused_or_remarked_on(tmp_path):
    short = "".join(f"{i},n{i}\n" for i in range(9))
    with pytest.raises(TabveilError, match="look like rows"):
        table_of(tmp_path, f'age,name,h\n{ROWS}{short}1,"x\n{short}2,5"\n')
    text = f'age,name,h\n{ROWS}1,"x\nmore\nand more",2\n'
    assert "first on line 42" in table_of(tmp_path, text)[1]
    assert table_of(tmp_path, text, multiline=True)[1] == ""


def test_a_break_inside_a_quoted_cell_of_a_crlf_file_is_no_doubt(tmp_path):
    table, remarks = table_of(tmp_path, 'age,name\r\n1,"a\nb"\r\n2,c\r\n')
    assert (table.cells["name"].texts.to_list(), remarks) == (["a\nb", "c"], "")


@pytest.mark.parametrize(("filled", "width"), [(5, 3), (20, None), (21, None), (35, 4)])
def test_a_nameless_last_column_needs_a_clear_vote(filled, width, tmp_path):
    rows = (row + (",x\n" if i < filled else ",\n") for i, row in enumerate(ROWS.split()))
    text = "age,name,h,\n" + "".join(rows)
    if width is None:
        with pytest.raises(TabveilError, match="columns with no name"):
            table_of(tmp_path, text)
    else:
        assert len(table_of(tmp_path, text)[0].cells) == width


@pytest.mark.parametrize("label", ["New York", "United States of America", "Type: B", "#1"])
def test_a_label_with_blanks_after_it_is_a_person(label, tmp_path):
    assert table_of(tmp_path, f"age,name,h\n{ROWS}{label},,\n")[0].rows == 41


def test_bytes_that_are_not_utf_8_are_remarked_on(tmp_path):
    text = "town,n\n" + "Łódź,1\n" * 9
    assert "27 bytes were not UTF-8" in table_of(tmp_path, text, "cp1250")[1]
    table = read_table(tmp_path / "t.csv", Dialect("cp1250"))
    assert (table.cells["town"].texts[0], +table.remarks) == ("Łódź", {})
    assert table_of(tmp_path, text)[1] == ""


@pytest.mark.parametrize("name", ["idna", "utf-7", "iso2022_jp", "unicode_escape", "hex", "nope"])
def test_an_encoding_that_is_not_for_rows_is_refused(name):
    with pytest.raises(TabveilError, match="encoding"):
        Dialect(name)


def test_a_first_row_with_another_separator_is_refused(tmp_path):
    with pytest.raises(TabveilError, match="--separator"):
        table_of(tmp_path, f"Report;March\nage,name,h\n{ROWS}")


def test_a_row_of_dashes_is_a_person(tmp_path):
    assert table_of(tmp_path, "first,second\n" + "+,-\n-,-\n" * 9)[0].rows == 18


def test_a_tab_outweighs_the_commas_in_a_name(tmp_path):
    assert list(table_of(tmp_path, "id\tq(a,b,c)\n1\t2\n")[0].cells) == ["id", "q(a,b,c)"]


def test_one_part_does_not_set_the_order_of_the_columns(tmp_path):
    pl.DataFrame({"b": [1], "a": [1]}).write_parquet(tmp_path / "0.parquet")
    pl.DataFrame({"a": [1], "b": [1]}).write_parquet(tmp_path / "1.parquet")
    with pytest.raises(TabveilError, match="order"):
        read_table(tmp_path)

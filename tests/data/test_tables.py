import numpy as np
import pytest

from crosskern.errors import BadInput

CLEAN = [[0, 1.5, -2.25], [4, 1234.75, 3]]


@pytest.fixture
def table(read_as, tmp_path):
    def read(text, kind="f32[n, dims]"):
        (tmp_path / "T.CSV").write_bytes(text.encode() if isinstance(text, str) else text)
        return read_as(kind, tmp_path / "T.CSV").tolist()

    return read


@pytest.mark.parametrize(
    "text",
    [
        "0,1.5,-2.25\n4,1234.75,3",
        "\ufeff0,1.5,-2.25\r\n4,1234.75,3\r\n",
        "0,1.5,-2.25\r4,1234.75,3\r",
        "Walk 12, take 3\nFrames:,2\n\ntime,hip x,髋 y\n0,1.5,-2.25\n,,\n\n4,1234.75,3\n",
        "time,x,y\ns,m/s2,m/s2\n0,1.5,-2.25,\n4,1234.75,3,\n",
        "sep=;\nt;x;y\n0;1,5;-2,25\n4;1234,75;3\n",
        '"t","x","y"\n"0","1,5","-2,25"\n"4","1234,75","3"\n',
        '"0", "1.5", "-2.25"\n"4", "1234.75", "3"\n',
        "t\thip x\thip y\n0\t1.5\t\u22122.25\n4\t1.23475E+03\t+3\n",
        "# made by savetxt\n  0   1.5 -2.25\n# again\n  4 1234.75  3.\n",
        "0 1,5 -2,25\n4 1234,75 3\n",
        "| t | x | y |\n| 0 | 1.5 | -2.25 |\n| 4 | 1234.75 | 3 |\n",
        ",t,x,y\n0,0,1.5,-2.25\n1,4,1234.75,3\n",
        ",0,1,2\n0,0,1.5,-2.25\n1,4,1234.75,3\n",
        ",,,\n,t,x,y\n,0,1.5,-2.25\n,4,1234.75,3\n",
        "t,x \xb0,y\n0,1.5,-2.25\n4,1234.75,3\n".encode("cp1252"),
    ],
)
def test_tables_as_people_save_them(table, text):
    assert table(text) == CLEAN


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2\n3\n", "CSV:2: the row has 1 values"),
        ("1,2\n3,4,5\n", "CSV:2: the row has 3 values"),
        ("1,2,3\n4,,6\n", "CSV:2: column 2 is empty"),
        ("1,,3\n4,5,6\n", "CSV:1: column 2 is empty"),
        ("1,abc,\n4,5,\n", "CSV:1: 'abc' in column 2"),
        ("x,y,z\n1,abc,\n4,5,6\n", "CSV:2"),
        ("1,2\n#N/A,4\n", "CSV:2: '#N/A'"),
        ("1.2.3\n4\n", "CSV:1"),
        ("N/A\n4\n", "CSV:1"),
        ("1,2\nTotal,3\n", "CSV:2: 'Total'"),
        ("when,x\n2024-01-01,1\n2024-01-02,2\n", "CSV:2: '2024-01-01' in column 1"),
        ("1,234;5\n2,500;6\n", "decimals or thousands"),
        ("1,5;2\n1.234;3\n", "CSV:2: '1.234'"),
        ('"1,234.5",2\n', "thousands"),
        ("1e39,1\n", "does not fit in f32"),
        ("1e999,1\n", "does not fit in f32"),
        ("x,y\n", "no numbers"),
        ("\n\n", "no numbers"),
        ("1,2\n".encode("utf-16"), "UTF-8"),
        ("1," * 3_000_000, "limit of 4,194,304 characters"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_could_be_misread_names_its_line(table, text, message):
    with pytest.raises(BadInput, match=message):
        table(text)


def test_a_row_or_a_column_is_a_vector(table):
    assert table("a\n1\n2\n3\n", "u8[n]") == table("1,2,3", "u8[n]") == [1, 2, 3]
    assert table(f"{2**64 - 1}\n{2**53 + 1}.0\n", "u64[n]") == [2**64 - 1, 2**53 + 1]
    for text, message in (("1\n256\n", "CSV:2"), ("1\n2.5\n", "whole"), ("1,5\n2,5\n", "commas")):
        with pytest.raises(BadInput, match=message):
            table(text, "u8[n]")


def test_random_tables_survive_any_spelling_across_blocks(table, monkeypatch):
    monkeypatch.setattr("crosskern.data.tables.BLOCK", 300)
    rng = np.random.default_rng(0)
    for _ in range(60):
        shape = rng.integers(1, 40), rng.integers(2, 6)
        values = (rng.normal(size=shape) * 10.0 ** rng.integers(-6, 6, shape)).tolist()
        separator, ending = rng.choice([",", ";", "\t", " ", ", "]), rng.choice(["\n", "\r\n\r\n"])
        text = ending.join(separator.join(map(repr, row)) for row in values)
        if "," not in separator and rng.random() < 0.5:
            text = text.replace(".", ",")
        assert table("a title\n" + text, "f64[n, dims]") == values

import csv
import gzip

import pandas as pd
import pytest

from tehbench.core import delimited
from tehbench.core.delimited import read_delimited
from tehbench.core.errors import InputError

NAMES = ["id", "arm", "cost"]
ROWS = [["P1", "0", "1,5"], ["P2", "1", "20"]]
FRAME = pd.DataFrame(ROWS, columns=NAMES)


def read_text(tmp_path, text, **keywords):
    path = tmp_path / "table.csv"
    path.write_bytes(text.encode())
    return read_delimited(path, ["arm", "cost"], **keywords)


@pytest.mark.parametrize("separator", ",;\t| ")
@pytest.mark.parametrize("has_header", [True, False])
def test_separator_and_first_row_are_detected(tmp_path, separator, has_header):
    body = FRAME.to_csv(index=False, header=has_header, sep=separator, lineterminator="\r\n")
    table = read_text(tmp_path, f"\ufeffTitle\n\n{body}", default_header=NAMES)
    assert table.separator == separator
    assert [list(table.cells), *table.cells.to_numpy().tolist()] == [NAMES, *ROWS]


def test_quoted_header_field_may_span_lines(tmp_path):
    text = FRAME.rename(columns={"id": "patient\nid"})[["arm", "cost", "patient\nid"]]
    table = read_text(tmp_path, text.to_csv(index=False, quoting=csv.QUOTE_ALL))
    assert table.cells["patient id"].tolist() == ["P1", "P2"]


def test_footnote_is_skipped_and_reported(tmp_path):
    table = read_text(tmp_path, FRAME.to_csv(index=False) + "\nSource: registry\n")
    assert len(table.cells) == 2
    assert table.skipped_lines == {5: "Source: registry"}


@pytest.mark.parametrize("suffix", delimited.DECOMPRESSORS)
def test_compressed_file_is_read(tmp_path, suffix):
    path = tmp_path / f"table.csv{suffix}"
    if suffix == ".zst":
        path.write_bytes(delimited.zstd.compress(FRAME.to_csv(index=False).encode()))
    else:
        FRAME.to_csv(path, index=False)
    assert read_delimited(path, NAMES).cells.to_numpy().tolist() == ROWS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header"),
        ("arm,cost,age\n1,2,3\n1,2\n", "Line 3 has 2 of 3"),
        ("arm,cost,age\n1,2,5,3\n", "Line 2 has 4 of 3"),
        ("arm,cost,age\n1,2,3\n1\n", "Line 3 has 1 of 3"),
        ("id,arm,cost\nP9,2,3\nP10\nP11,2,3\n", "Line 3 has 1 of 3"),
        ('arm,cost,age\n1,2,"3\n1,2,3\n', "quotation mark"),
        ("a\0r\0m\0", "null character"),
    ],
)
def test_malformed_file_is_rejected(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_text(tmp_path, text)


@pytest.mark.parametrize("limit", ["MAX_FILE_BYTES", "MAX_FILE_ROWS"])
def test_limits_apply_to_decompressed_text(tmp_path, monkeypatch, limit):
    path = tmp_path / "table.csv.gz"
    path.write_bytes(gzip.compress(b"arm,cost\n" + b"1,2\n" * 2000))
    assert path.stat().st_size < 1000
    monkeypatch.setattr(delimited, limit, 1000)
    with pytest.raises(InputError, match="limit of 1,000"):
        read_delimited(path, NAMES)

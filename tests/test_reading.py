"A file as people save it gives the same data as a clean one, or a message that names the cause."

import csv
import gzip
import io
import json

import pandas as pd
import pytest

from kdgcn import InputError, read_labelled

ROWS = [
    ["I paid £5 at the café; why?", "fee"],
    ["NA", "other"],
    ['It says "declined", again', "card"],
    ["null", "other"],
    ["Two\nlines about a déjà vu fee", "fee"],
    ["My card didn’t come", "card"],
]
EXPECTED = [text for text, _ in ROWS], [label for _, label in ROWS]


def delimited(rows, delimiter=",", **options):
    csv.writer(file := io.StringIO(), delimiter=delimiter, **options).writerows(rows)
    return file.getvalue()


def read(path, **options):
    data = read_labelled(path, **options)
    return data.texts, data.labels


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("above", [[], [["Export – Q4", ""], []], [["Made on", "Monday"]]])
def test_delimited_files(encoding, delimiter, above, write):
    rows = [*above, [" MESSAGE", "Category"], *ROWS[:3], [], ["", ""], *ROWS[3:]]
    assert read(write("t.csv", delimited(rows, delimiter), encoding)) == EXPECTED


def test_other_formats(write, tmp_path):
    frame = pd.DataFrame(ROWS, columns=["text", "label"])
    frame.to_excel(tmp_path / "t.xlsx", index=False, startrow=2, startcol=1)
    frame.to_parquet(tmp_path / "t.parquet")
    write(
        "t.jsonl",
        "\n".join(json.dumps(record) for record in frame.to_dict("records")) + "\n\n",
        "utf-8-sig",
    )
    write("t.csv.gz", gzip.compress(frame.to_csv(index=False).encode()))
    for name in ("t.xlsx", "t.parquet", "t.jsonl", "t.csv.gz"):
        assert read(tmp_path / name) == EXPECTED
    for i, (text, label) in enumerate(ROWS):
        write(f"folder/{label}/{i}.txt", text)
    write("folder/fee/.DS_Store", b"\0\1")
    assert sorted(map(list, zip(*read(tmp_path / "folder")))) == sorted(ROWS)
    assert read(write("t.txt", "__label__a one, two\r\nthree __label__b\r\n")) == (
        ["one, two", "three"],
        ["a", "b"],
    )


def test_a_tsv_from_a_script_has_plain_quotation_marks(write):
    texts = ['"Open quote', "middle", 'close quote"', '"Both" here']
    assert (
        read(write("t.tsv", "text\tlabel\n" + "".join(f"{text}\ta\n" for text in texts)))[0]
        == texts
    )


def test_a_nul_is_text(write):
    assert (
        read(write("t.csv", delimited([["text", "label"], *ROWS, ["a\0b", "fee"]])))[0][-1]
        == "a\0b"
    )


def test_the_only_accent_comes_last(write):
    content = "text,label\n" + "a plain ascii row,a\n" * 20_000 + "I was charged £5 at the café,b\n"
    for encoding in ("utf-8", "cp1252"):
        assert read(write("t.csv", content, encoding))[0][-1] == "I was charged £5 at the café"


def test_labels_are_merged_and_reported(write):
    labels = [
        "Café au lait",
        "café_au_lait",
        "café_au_lait",
        " CAFE\u0301\xa0AU  LAIT",
        "C",
        "C++",
        "C#",
        " ",
    ]
    data = read_labelled(
        write(
            "t.csv", delimited([["text", "label"], *([f"t{i}", x] for i, x in enumerate(labels))])
        )
    )
    assert data.labels == ["café_au_lait"] * 4 + ["C", "C++", "C#"] and data.unlabeled == ["t7"]
    assert "Merged 2 spellings" in repr(data) and data.rows[0] == 2


def test_columns_are_found_by_their_content(write):
    rows = [
        ["Nr", "Anliegen", "Art"],
        *([i, f"Meine Karte {i} ist weg", "ab"[i % 2]] for i in range(8)),
    ]
    assert read_labelled(write("t.csv", delimited(rows))).text_column == "Anliegen"


@pytest.mark.parametrize(
    "name, content, message",
    [
        ("t.csv", "", "is empty"),
        ("t.csv", "text,label\n", "no row with both"),
        ("t.csv", "text\nhello\n", "one column"),
        ("t.csv", "title,body,label\na,b,c\n", "give --text one of 'title', 'body', 'label'"),
        ("t.csv", "text,label\nfine,a\nwell, no,b\nfine too,a\n", "row 3 has 3 cells"),
        (
            "t.csv",
            'text,label\nfine,a\n"never closed,b\nswallowed,a\n',
            "line 3 has a stray quotation mark",
        ),
        ("t.csv", "".join(f"my card {i} is lost,{'ab'[i % 2]}\n" for i in range(9)), "no header"),
        ("t.csv", "text,label\n" + "x" * 1_000_001 + ",a\n", "limit"),
        ("t.csv.gz", gzip.compress(b"text,label\na,b\n")[:-9], "gzip"),
        ("t.jsonl", '{"text": "a", "label": "b"}\n[1]\n', "line 2"),
        ("t.jsonl", '{"text": "a", "label": ["b", "c"]}\n', "several labels"),
        ("t.txt", "__label__a __label__b text\n", "several labels"),
        ("t.xlsx", "text,label\n", "not a readable Excel"),
        ("t.parquet", "text,label\n", "not a readable Parquet"),
    ],
    ids=lambda value: str(value)[:20] if isinstance(value, str) else "bytes",
)
def test_faults_are_named(name, content, message, write):
    with pytest.raises(InputError, match=message):
        read_labelled(write(name, content))


def test_encoding_can_be_given(write):
    path = write("t.csv", "text,label\nłąka,a\n", "cp1250")
    assert read(path, encoding="cp1250")[0] == ["łąka"]
    for wrong in ("utf-8", "nonsense"):
        with pytest.raises(InputError, match="encoding"):
            read(path, encoding=wrong)

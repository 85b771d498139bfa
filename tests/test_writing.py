"`predict` gives back each row once, with its cells unchanged, in a file that opens again."

import codecs
import csv
import datetime
import json
import random

import openpyxl
import pandas as pd
import pytest
from conftest import MAKERS
from python_calamine import CalamineWorkbook

from kdgcn import InputError, predict_file

FORMULA = "=SUM(1;2)"


@pytest.fixture(scope="module")
def fitted_model(notes):
    labels = [FORMULA if label == "sport" else label for label in notes.labels]
    return MAKERS["sparse"]().fit(notes.texts, labels)


@pytest.fixture(scope="module")
def model(fitted_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "m.kdgcn"
    fitted_model.save(path)
    return path


def model_of(*labels):
    return MAKERS["sparse"]().fit(["hot soup", "cheap loan"] * 3, list(labels) * 3)


def rows_of(path, encoding="utf-8", delimiter=",", **options):
    with open(path, encoding=encoding, newline="") as file:
        return list(csv.reader(file, delimiter=delimiter, **options))


def sheet_rows(path):
    return (
        CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False).to_python()
    )


def test_predict_keeps_every_row_and_cell(model, command, write, tmp_path):
    source = write(
        "in.csv",
        'Title;;\r\nid;Message;review\r\n007;"£5 for a\r\ncafé soup";=1+1\r\n;;\r\n008;the referee;NA\r\n009;zzyx qwrt;\r\n',
        "cp1252",
    )
    command("predict", model, source, "-o", tmp_path / "out.csv", "--text", "message")
    before, after = (rows_of(path, "cp1252", ";") for path in (source, tmp_path / "out.csv"))
    assert [row[:3] for row in after] == before
    assert after[1][3:] == ["prediction", "confidence", "runner_up", "review_2"]
    assert (
        after[3][3:] == ["", "", "", "empty"]
        and after[4][3] == f"'{FORMULA}"
        and after[5][6] == "unfamiliar"
    )


def test_one_column_with_commas_and_plain_lines(model, command, write):
    for path in (
        write("in.csv", "text\nsoup, bread, and jam\n\nrice, beans\n"),
        write("in.txt", "soup, bread, and jam\n\nrice, beans"),
    ):
        rows = list(csv.DictReader(command("predict", model, path).splitlines()))
        assert [(row["text"], row["prediction"]) for row in rows] == [
            ("soup, bread, and jam", "cooking"),
            ("", ""),
            ("rice, beans", "cooking"),
        ]


def test_no_text_becomes_a_formula(model, command, write, tmp_path):
    source = write(
        "in.jsonl", json.dumps({"text": "=referee\x0b", "@n": 10**17 + 1, "x": -1.5}) + "\n"
    )
    command("predict", model, source, "-o", tmp_path / "out.csv")
    header, row = rows_of(tmp_path / "out.csv", "utf-8-sig")
    assert header[1] == "'@n" and row[:4] == [
        "'=referee\x0b",
        str(10**17 + 1),
        "-1.5",
        f"'{FORMULA}",
    ]
    command("predict", model, source, "-o", tmp_path / "out.xlsx")
    cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active[2]
    assert [cell.data_type for cell in cells[:4]] == list("ssns") and cells[3].value == FORMULA


def test_typed_formats_keep_their_values(model, command, write, tmp_path):
    frame = pd.DataFrame(
        {
            "id": ["001", "002"],
            "n": [1, 2],
            "on": [datetime.datetime(2020, 1, 2)] * 2,
            "text": ["soup", None],
        }
    )
    frame.to_parquet(tmp_path / "in.parquet"), frame.to_excel(tmp_path / "in.xlsx", index=False)
    for suffix, read in {
        "parquet": pd.read_parquet,
        "xlsx": lambda path: pd.read_excel(path, dtype={"id": str}, engine="calamine"),
    }.items():
        command("predict", model, tmp_path / f"in.{suffix}", "-o", tmp_path / f"out.{suffix}")
        pd.testing.assert_frame_equal(
            read(tmp_path / f"out.{suffix}").iloc[:, :4], read(tmp_path / f"in.{suffix}")
        )
    records = [{"text": "soup", "meta": {"a": [1, None]}}, {"id": None, "text": "rice"}]
    written = command(
        "predict", model, write("in.jsonl", "\n".join(map(json.dumps, records)))
    ).splitlines()
    assert [dict(list(json.loads(line).items())[:-4]) for line in written] == records


def test_inputs_are_never_replaced_unasked(model, command, write, tmp_path):
    source = write("in.csv", "text,label\nsoup,a\ngoal,b\n")
    (tmp_path / "link.csv").symlink_to(source)
    command("predict", model, source, "-o", tmp_path / "link.csv", fails="--overwrite")
    command("predict", model, source, "-o", model, fails="one of the inputs")
    command("train", source, "-o", source, fails="one of the inputs")
    assert source.read_text() == "text,label\nsoup,a\ngoal,b\n"
    command("predict", model, source, "-o", source, "--overwrite")
    assert rows_of(source)[1][:3] == ["soup", "a", "cooking"]


def test_a_file_predicted_in_place_stays_the_users(fitted_model, write):
    source = write("in.csv", "text\nsoup\n")
    predict_file(fitted_model, source, source, overwrite=True)
    with pytest.raises(InputError, match="--overwrite"):
        predict_file(fitted_model, write("other.csv", "text\ngoal\n"), source)


@pytest.mark.parametrize(
    "name, texts",
    [
        ("in.csv", ["refund please", "soup with rice", "a cheap loan"]),
        ("in.csv", ["我的卡丢了", "转账还没有到"]),
        ("in.csv", ["Hi, my card", "soup", "Well, rice, beans", "Yes, a loan", "No, thanks"]),
    ],
)
def test_one_column_with_no_header_loses_no_text(name, texts, model, command, write):
    path = write(name, "\n".join(texts))
    command("predict", model, path, fails="give --no-header")
    rows = list(csv.reader(command("predict", model, path, "--no-header").splitlines()))
    assert [row[0] for row in rows[1:]] == texts


def test_a_comma_or_a_tab_in_one_text_makes_no_header(fitted_model, write, tmp_path):
    texts = "soup with rice\n" * 6 + "Hi, can you help\n" + "a cheap loan\n" * 6
    output = tmp_path / "out.csv"
    assert predict_file(fitted_model, write("in.csv", "feedback\n" + texts), output).total() == 13
    assert predict_file(fitted_model, write("in.txt", "why\tis it\n" + texts), output).total() == 14


def test_predict_says_what_it_read(model, command, write, tmp_path):
    source = write("in.csv", "Export\nid;Message\n1;soup\n2;\n")
    said = command("predict", model, source, "-o", tmp_path / "out.csv")
    for fact in ("';'", "ascii", "header in row 2", "texts in 'Message'", "2 rows", "1 empty"):
        assert fact in said


def test_a_guessed_encoding_is_never_converted_to_fit_a_label(write, tmp_path):
    content = (
        "town,text\nŁęczyca,The interest is too high\n" + "Leeds,Bake the bread until brown\n" * 8
    )
    source = write("in.csv", content, "cp1250")
    output = tmp_path / "out.csv"
    predict_file(model_of("a", "b"), source, output)
    assert rows_of(output, "cp1250")[1][0] == "Łęczyca"

    chinese = model_of("汤", "贷款")
    with pytest.raises(InputError, match="give --encoding"):
        predict_file(chinese, source, output)
    predict_file(chinese, source, output, encoding="cp1250")
    assert rows_of(output, "utf-8-sig")[1][0] == "Łęczyca"


def test_a_csv_that_gains_accents_opens_in_excel(write, tmp_path):
    output = tmp_path / "out.csv"
    pd.DataFrame({"text": ["café"]}).to_excel(tmp_path / "in.xlsx", index=False)
    predict_file(model_of("a", "b"), tmp_path / "in.xlsx", output)
    assert output.read_bytes().startswith(codecs.BOM_UTF8)
    predict_file(model_of("é", "b"), write("in.csv", "text\nhot soup\n"), output)
    assert output.read_bytes().startswith(codecs.BOM_UTF8)


def test_a_sign_is_no_formula(write, tmp_path):
    predict_file(model_of("+", "-"), write("in.csv", "text\nhot soup\n"), tmp_path / "out.csv")
    assert rows_of(tmp_path / "out.csv")[1][1:4:2] == ["+", "-"]


def test_half_an_emoji_gives_files_that_open(fitted_model, write, tmp_path):
    source = write("in.jsonl", '{"text": "soup \\ud83d", "\\ud83d": "\\uffff"}\n')
    for name in ("out.xlsx", "out.parquet", "out.jsonl"):
        predict_file(fitted_model, source, tmp_path / name)
    assert openpyxl.load_workbook(tmp_path / "out.xlsx").active["A2"].value == "soup \ufffd"
    assert pd.read_parquet(tmp_path / "out.parquet").text[0] == "soup \ufffd"
    assert json.loads((tmp_path / "out.jsonl").read_text())["text"] == "soup \ud83d"


def test_number_formats_survive(fitted_model, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["share", "text"])
    book.active.append([0.256, "soup"])
    book.active["A2"].number_format = "0%"
    book.save(tmp_path / "in.xlsx")
    for name in ("out.xlsx", "out.csv"):
        predict_file(fitted_model, tmp_path / "in.xlsx", tmp_path / name)
    cell = openpyxl.load_workbook(tmp_path / "out.xlsx").active["A2"]
    assert (cell.value, cell.number_format) == (0.256, "0%")
    assert rows_of(tmp_path / "out.csv")[1][0] == "26%"


@pytest.mark.parametrize("name", ["out.xls", "out.pdf", "out.xlsx.gz"])
def test_a_misleading_name_is_refused(name, fitted_model, write, tmp_path):
    with pytest.raises(InputError, match="end its name in"):
        predict_file(fitted_model, write("in.csv", "text\nsoup\n"), tmp_path / name)


# The round trip, on generated tables

WORDS = "the soup and rice were cold when my card came with a high fee".split()
AWKWARD = [
    ",",
    ";",
    "|",
    "\t",
    '"',
    "'",
    "\n",
    "\r\n",
    " ",
    "\\",
    "café",
    "£5",
    "NA",
    "007",
    "_x0041_",
]


def generate_table(rng, awkward):
    def cell(n_words):
        return " ".join(
            rng.choice(awkward if rng.random() < 0.15 else WORDS) for _ in range(n_words)
        )

    header = rng.sample(["id", "note", "Town"], rng.randint(0, 3))
    header.insert(rng.randint(0, len(header)), "text")
    rows = [
        [cell(rng.randint(1, 8) if name == "text" else rng.randint(0, 2)) for name in header]
        for _ in range(rng.randint(1, 25))
    ]
    return [header, *rows]


def save_delimited(rng, folder):
    delimiter = rng.choice(",;|\t")
    encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    table = generate_table(rng, AWKWARD)
    path = folder / ("in.tsv" if delimiter == "\t" else "in.csv")
    with open(path, "w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=delimiter, quoting=quoting).writerows(table)

    def read_back(output):
        if len(table[0]) > 1:
            return rows_of(output, encoding, delimiter)
        chosen = output.read_text(encoding).removeprefix("text")[0]  # one column shows none
        return rows_of(output, encoding, chosen)

    return path, table, read_back


def save_from_a_script(rng, folder):
    table = generate_table(rng, [word for word in AWKWARD if word.strip()])
    table = [[str(i or "n"), *row] for i, row in enumerate(table)]
    table.append(["0", *['"a" b'] * (len(table[0]) - 1)])  # so that it cannot be a spreadsheet's
    path = folder / "in.tsv"
    path.write_text("".join("\t".join(row) + "\n" for row in table), "utf-8")
    return path, table, lambda output: rows_of(output, delimiter="\t", quoting=csv.QUOTE_NONE)


def save_with_other_quotes(rng, folder):
    table = generate_table(rng, [",", ";", "café"])
    table = [[str(i or "n"), *row] for i, row in enumerate(table * 2) if i == 0 or row != table[0]]
    before, between, after = rng.choice([("'", "','", "'"), ('"', '", "', '"')])
    path = folder / "in.csv"
    path.write_text("".join(f"{before}{between.join(row)}{after}\n" for row in table), "utf-8")
    return path, table, rows_of


def save_json(rng, folder):
    table = generate_table(rng, [*AWKWARD, "\u2028", "😀"])
    records = [dict(zip(table[0], row)) for row in table[1:]]
    as_array = rng.random() < 0.5
    path = folder / ("in.json" if as_array else "in.jsonl")
    path.write_text(json.dumps(records) if as_array else "\n".join(map(json.dumps, records)))

    def read_back(output):
        content = output.read_bytes()
        found = json.loads(content) if as_array else list(map(json.loads, content.splitlines()))
        return [list(found[0]), *(list(record.values()) for record in found)]

    return path, table, read_back


def save_parquet(rng, folder):
    table = generate_table(rng, [*AWKWARD, "😀"])
    pd.DataFrame(table[1:], columns=table[0]).to_parquet(folder / "in.parquet")

    def read_back(output):
        frame = pd.read_parquet(output)
        return [list(frame), *frame.values.tolist()]

    return folder / "in.parquet", table, read_back


def save_workbook(rng, folder):
    table = generate_table(rng, [*AWKWARD, "_x000D_", "😀"])
    pd.DataFrame(table[1:], columns=table[0]).to_excel(folder / "in.xlsx", index=False)
    return folder / "in.xlsx", sheet_rows(folder / "in.xlsx"), sheet_rows  # as Excel would show it


def save_lines(rng, folder):
    texts = [["text"], *([f"so {row[0]}"] for row in generate_table(rng, list(",;|\"'é"))[1:])]
    (folder / "in.txt").write_text("".join(f"{text}\n" for (text,) in texts[1:]), "utf-8")
    return folder / "in.txt", texts, lambda output: rows_of(output, "utf-8-sig")


@pytest.mark.parametrize(
    "save, n_tables",
    [
        (save_delimited, 150),
        (save_from_a_script, 20),
        (save_with_other_quotes, 20),
        (save_json, 20),
        (save_parquet, 10),
        (save_workbook, 20),
        (save_lines, 20),
    ],
)
def test_each_row_comes_back_once_and_unchanged(save, n_tables, fitted_model, tmp_path):
    refused = []
    for seed in range(n_tables):
        path, table, read_back = save(random.Random(seed), tmp_path)
        output = path.with_stem("out")
        try:
            predict_file(fitted_model, path, output)
        except InputError as error:
            refused.append((seed, str(error)))
            continue
        n_added = 5 if output.suffix == ".xlsx" else 4  # a workbook has `correction` too
        assert [row[:-n_added] for row in read_back(output)] == table, seed
    assert len(refused) <= n_tables // 10, refused

"A file as people save it gives the same data as a clean one, or a message that names the cause."

import bz2
import csv
import datetime
import gzip
import io
import json
import re
import shlex
import time
import zipfile

import openpyxl
import pandas as pd
import pytest
from openpyxl.chart import BarChart

from kdgcn import InputError, read_labelled
from kdgcn.app.options import build_parser
from kdgcn.tables.cells import format_number
from kdgcn.tables.sources import Reading
from kdgcn.tables.tables import open_table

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
    write("t.csv.bz2", bz2.compress(frame.to_csv(index=False).encode()))
    write("t.json", frame.to_json(orient="records", indent=2))
    for name in ("t.xlsx", "t.parquet", "t.jsonl", "t.json", "t.csv.gz", "t.csv.bz2"):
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


def test_an_accent_after_one_very_long_line(write):
    content = f"text,label\n{'word ' * 50_000},a\ncafé,b\n"
    assert read(write("t.csv", content))[0][-1] == "café"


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
        ("t.csv.bz2", b"text,label\na,b\n", "bzip2"),
        ("t.json", '[{"text": "a", "label": "b"}', "not JSON"),
        ("t.json", '{"text": [{"text": "a"}], "label": "b"}', "a list or an object"),
        ("t.jsonl", '{"text": "a", "label": [{"name": "b"}]}', "nested object"),
        ("t.jsonl", '{"text": "a", "label": "b"}\n[1]\n', "line 2"),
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


# Forty short messages in two classes, for files that need some length to show their shape.
TEXTS = [
    f"please {verb} my {thing} today"
    for verb in "send stop check fix move".split()
    for thing in "card fee loan code bill order parcel refund".split()
]
LABELS = ["billing", "login"] * 20
PAIRS = list(zip(TEXTS, LABELS))


def lines(template, header=""):
    rows = (template.format(text=text, label=label, i=i) for i, (text, label) in enumerate(PAIRS))
    return header + "".join(f"{row}\n" for row in rows)


def refusal(path, **options):
    with pytest.raises(InputError) as caught:
        read_labelled(path, **options)
    return str(caught.value)


def read_with(path, advice):
    "Read `path` with the options that the command would take from `advice`."
    given = vars(build_parser().parse_args(["train", "-", "-o", "m", *shlex.split(advice)]))
    names = [*vars(Reading()), "text", "label", "exact_labels", "whole_labels"]
    return read(path, **{name: given[name] for name in names})


@pytest.mark.parametrize(
    "name, content",
    [
        ("t.csv", lines("{i},{text},{label}", "Category,All,\n,,\nid,text,label\n")),
        ("t.csv", lines("{text},{label}", "Description,Export\nDate,2024-03-01\n\ntext,label\n")),
        ("t.csv", lines("{i},{text},{label}", "Category,All,\nNr,Anliegen,Art\n")),
        ("t.csv", lines("{i},{text},{label}", ",Anliegen,Art\n")),
        (
            "t.csv",
            lines("{label},{text},,", "c1,c2,,\n").replace("fee today,", "fee today,and more", 1),
        ),
        ("t.csv", lines("Mr,{text},{label}", "Title,Feedback,Category\n")),
        (
            "t.csv",
            lines("2024-01-{i},{text},{label}", "Timestamp,What do you need from us?,Team\n"),
        ),
        ("t.csv", lines('"{text}", "{label}"', "text, label\n")),
        ("t.csv", lines("'{label}';'{text}'", "'label';'text'\n")),
        ("t.csv", lines("{text};{label}", "sep=;\ntext;label\n")),
        (
            "t.csv",
            lines("{text},{label}", "text,label\n").replace("login\n", "login\nText,Label\n", 1),
        ),
        ("t.csv", lines("__label__{label} {text}")),
        ("t.jsonl", lines('{{"text": "{text}", "label": ["{label}"], "notes": []}}')),
        ("t.jsonl", lines('{{"text": "{text}", "cats": {{"{label}": 1.0, "other": 0.0}}}}')),
    ],
    ids=lambda value: value[:30],
)
def test_shapes_that_need_no_option(name, content, write):
    assert read(write(name, content)) == (TEXTS, LABELS)


@pytest.mark.parametrize(
    "name, content, advice",
    [
        ("t.tsv", lines("{text}\t{label}"), ["--no-header"]),
        (
            "t.csv",
            lines("{label},{text}")
            .replace("billing", "rare", 1)
            .replace("billing", "login")
            .replace("login", "rare", 1),
            ["--no-header"],
        ),
        ("t.txt", lines("{text}@{label}"), ["--delimiter '@'", "--no-header"]),
        ("t.label", lines("{label} {text}"), ["--delimiter space", "--no-header"]),
        ("t.csv", lines("{text},{label}", "Made on,Monday\n\nAnliegen,Art\n"), ["--header-row 3"]),
        ("t.csv", lines("{text},{label}", "Made on,Monday\nMessage,Art\n"), ["--header-row 2"]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_the_options_that_a_refusal_names_work(name, content, advice, write):
    path = write(name, content)
    assert all(option in refusal(path) for option in advice)
    texts, labels = read_with(path, " ".join(advice))
    assert texts == TEXTS and len(set(labels)) == 2


@pytest.mark.parametrize(
    "header, template, option, position",
    [
        ("Title,Message Text,Team", "Hi there,{text},{label}", "text", 2),
        ("Title,Story,Team", "on my {label} no{i},{text} {text} {text},{label}", "text", 2),
        ("Target,Post,Verdict", "Shop A,{text},{label}", "label", 3),
        (
            '"What did you need help with,\nwhen you wrote?",And what else?,Team',
            "{text},{text},{label}",
            "text",
            1,
        ),
        ("x" * 200 + ",Note,Note,Team", "{text},{text},{text},{label}", "text", 1),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_doubtful_column_is_asked_for_and_what_is_listed_is_accepted(
    header, template, option, position, write
):
    path = write("t.csv", lines(template, header + "\n"))
    listed = re.search(f"give --{option} one of (.*) \\(", refusal(path))[1]
    choice = shlex.split(listed)[position - 1].removesuffix(",")
    texts, labels = read(path, **{option: choice})
    assert texts[0].startswith(TEXTS[0]) and labels == LABELS


def test_columns_by_position(write):
    path = write("t.csv", lines('"{label}","about {text}","{text}"'))
    assert "one of 1, 2, 3" in refusal(path, no_header=True)
    assert read_with(path, "--no-header --text 3 --label 1") == (TEXTS, LABELS)
    data = read_labelled(path, text=3, no_header=True)
    assert data.rows[0] == 1 and data.text_column is None
    assert "no single text column 4" in refusal(path, text=4, no_header=True)


def test_quotes_round_a_delimiter(write):
    texts = ["Order\tQty\nOven 2", *TEXTS]
    rows = [["id", "text", "label"], *([i, text, "a"] for i, text in enumerate(texts))]
    assert read(write("t.tsv", delimited(rows, "\t")))[0] == texts
    content = lines("{label};{text}", "label;text\n") + "login;'one; two'\n"
    assert read(write("t.csv", content))[0] == [*TEXTS, "one; two"]
    content = lines("{label};{text}", "label;text\n") + "login;'quoted'\n"
    assert read(write("t.csv", content))[0] == [*TEXTS, "'quoted'"]


def test_rows_swallowed_by_two_stray_quotes_are_named(write):
    content = lines("{text},{label}", "text,label\n")
    content = content.replace(TEXTS[3], f'"{TEXTS[3]}').replace(TEXTS[9], f'{TEXTS[9]}"')
    path = write("t.csv", content + '"Dear Sam,\nthanks",login\n')
    assert re.findall(r"Lines \d+ to \d+", repr(read_labelled(path))) == ["Lines 5 to 11"]
    assert "--quote none" in repr(read_labelled(path))
    assert read_with(write("t.csv", content), "--quote none")[1] == LABELS


def test_every_row_is_accounted_for(write):
    content = "Export\nid,text,label\n1,soup,a\n\n2,,b\n3,goal,\nid,text,label\n4,rice,b\n"
    read_as, columns, account, singles = read_labelled(write("t.csv", content)).notes
    assert singles.endswith("'a' (row 3), 'b' (row 8)")
    assert read_as.endswith("cells parted by ',', in ascii, with the header in row 2.")
    assert columns == "Found texts in 'text', labels in 'label'."
    assert account == (
        "2 labelled texts in 2 classes; 1 unlabelled; skipped 1 blank (row 4); "
        "skipped 1 with no text (row 5); skipped 1 repeating the header (row 7)."
    )


def test_damaged_utf8_is_not_read_as_something_else(write):
    content = "text,label\n" + "".join(f"订单{i}到现在还没有发货,物流\n" for i in range(20))
    path = write("t.csv", content.encode() + "退".encode()[:2] + b",x\n")
    assert "--encoding utf-8" in refusal(path)
    assert "line 22 is not utf-8" in refusal(path, encoding="utf-8")


def test_a_named_encoding_drops_the_byte_order_mark(write):
    path = write("t.jsonl", '{"text": "é", "label": "a"}', "utf-8-sig")
    assert read(path, encoding="utf-8") == (["é"], ["a"])


# Labels


def with_labels(write, labels):
    return write("t.csv", delimited([["text", "label"], *zip(TEXTS, labels)]))


def test_whole_numbers_are_one_class(write):
    path = with_labels(write, ["1", "1", "1.0", "-2.00", "-2", "-2", "1.1", "1.10"])
    assert read(path)[1] == ["1", "1", "1", "-2", "-2", "-2", "1.1", "1.10"]


def test_exact_labels_keep_spellings_apart(write):
    path = with_labels(write, ["US", "us", "US", "US."])
    assert read(path)[1] == ["US"] * 4 and "--exact-labels" in repr(read_labelled(path))
    assert read_with(path, "--exact-labels")[1] == ["US", "us", "US", "US."]


@pytest.mark.parametrize(
    "cell", ["a; b", "b,a", "a|b", "a#urgent", "a + b", "a b", "a\nb", "['a', 'b']"]
)
def test_several_labels_in_a_cell_are_no_class(cell, write):
    path = with_labels(write, ["a", "b", cell])
    assert re.search("row 4 seems to have several labels.*--whole-labels", refusal(path))
    assert read_with(path, "--whole-labels")[1] == ["a", "b", cell]
    assert read_with(path, "--exact-labels")[1] == ["a", "b", cell]


def test_marks_in_a_class_name_are_no_list(write):
    labels = ["Food, drink", "I/O", "R&D", "very good", "good", "C", "C#", "0,5", "1,5", "1"]
    assert read(with_labels(write, labels))[1] == labels


@pytest.mark.parametrize(
    "labels",
    [
        ["Yes, definitely", "Yes, somewhat", "No"],
        ["Yes", "No", "No, but planning to"],
        ["Shipping & Returns", "Returns", "Billing", "Billing/Refund"],
        ["Hardware/Install", "Hardware/Repair", "Software/Install"],
    ],
)
def test_survey_answers_are_one_label_each(labels, write):
    assert read(with_labels(write, labels))[1] == labels


def test_ticked_boxes_are_several_labels_though_none_stands_alone(write):
    assert "several labels" in refusal(with_labels(write, ["a, b", "b, c", "a, c"]))


def test_whole_labels_still_merge_spellings(write):
    path = with_labels(write, ["a", "a", "A ", "b", "a & b"])
    assert "--whole-labels" in refusal(path)
    assert read_with(path, "--whole-labels")[1] == ["a", "a", "a", "b", "a & b"]


def test_error_codes_are_no_text_label_or_group(write, tmp_path):
    rows = [["text", "label", "thread"], ["one", "N/A", "#REF!"], ["two", "#N/A", "t"]]
    rows += [["#NAME?", "N/A", "t"], ["four", "N/A", "t"]]
    for path in write("t.csv", delimited(rows)), workbook(tmp_path / "t.xlsx", {"S": rows}):
        data = read_labelled(path, group="thread")
        assert (data.texts, data.unlabeled, data.groups) == (["one", "four"], ["two"], [None, "t"])
        assert "in 1 class; 1 unlabelled, 1 of them with an error such as #N/A (row 3)" in str(data)
        assert "in 1 group, apart from 1 with none" in str(data)


def test_classes_of_one_row_are_named(write):
    path = with_labels(write, ["Your code", '{"ImportId":"QID2"}', "a", "A"])
    assert re.search(
        r"2 classes have a single row.*'Your code' \(row 2\), .*QID2.* \(row 3\)$",
        read_labelled(path).notes[-1],
    )


def test_nested_json_is_told_what_to_export(write):
    frame = pd.DataFrame(PAIRS, columns=["text", "label"])
    tasks = [
        {"data": {"text": text}, "annotations": [{"result": [label]}]} for text, label in PAIRS
    ]
    nested = [frame.to_json(orient=orient) for orient in ("columns", "index", "split", "table")]
    for content in [*nested, frame.to_json(indent=2), json.dumps(tasks)]:
        message = refusal(write("t.json", content))
        assert "orient='records'" in message and "--text" not in message
    dated = json.dumps([task | {"created_at": "2024-01-31"} for task in tasks])
    assert "JSON-MIN" in refusal(write("t.json", dated), text="data", label="annotations")
    assert read(write("t.json", frame.to_json(orient="records")))[0] == list(frame.text)


# Groups and times


def with_times(write, times):
    rows = [
        [text, "a", "" if i == 0 else "t1", when]
        for i, (text, when) in enumerate(zip(TEXTS, times))
    ]
    return write("t.csv", delimited([["text", "label", "thread", "opened"], *rows]))


@pytest.mark.parametrize(
    "times",
    [
        ["10", "9", "100.5"],
        ["2024-02-01T09:00+00:00", "2024-02-01 09:30+01:00", "2024-03-01"],
        ["01/02/2024", "13/01/2024", "02/02/2024 9:00"],
        ["1/13/24 1:00 PM", "1/13/24 9:00 AM", "2/1/24"],
        ["3rd March 2024", "Friday, 9 Feb 2024", "01-Apr-2024"],
        ["2024/01/31 9:00 AM GMT+1", "2024/01/31 9:30 AM GMT+2", "2024/01/31 12:00 PM GMT-1"],
        ["2024-01-31 1:00 am EST", "2024-01-31 12:30 am EST", "2024-01-31 12:30 pm EST"],
        ["1.2025", "12.2024", "2.2025"],
    ],
)
def test_times_sort_from_old_to_new(times, write):
    data = read_labelled(with_times(write, times), group="thread", time="opened")
    assert data.times[1] < data.times[0] < data.times[2]
    assert data.groups == [None, "t1", "t1"]


@pytest.mark.parametrize(
    "times, message",
    [
        (["01/02/2024", "02/01/2024"], "row 2 .* may be 01 February 2024 or 02 January 2024"),
        (["2024-01-01", " "], "row 3 .* has no time"),
        (["2024-01-01", "March 3"], "row 3 .* not a date"),
        (["13/01/2024", "14/01/2024", "01/15/2024"], "row 4 .* not a date like the others"),
        (["3 March 2024", "Feb 9, 2024"], "row 3 .* not a date like the others"),
        (["2024-01-13", "02/01/2024"], "row 3 .* not a date like the others"),
        (["02. 01. 2025", "01. 02. 2025"], "may be 02 January 2025 or 01 February 2025"),
        (["01/12/24", "01/01/25"], "may be"),
        (["2024-01-01 9:00 EST", "2024-01-01 8:00 PST"], "row 3 .* another zone than row 2"),
        (["18.07", "1.12"], "row 2 .* not a date that can be put in order"),
        (["18072025", "1122025"], "row 2 .* not a date that can be put in order"),
        (["180725", "011225"], "row 2 .* not a date that can be put in order"),
        (["3 mai 2025", "4 mars 2025"], "not a date"),
    ],
)
def test_doubtful_times_are_refused(times, message, write):
    assert re.search(message, refusal(with_times(write, times), time="opened"))


@pytest.mark.parametrize(
    "form",
    "%d/%m/%y|%m/%d/%y|%y/%m/%d|%d. %m. %Y|%d-%b-%y|%d/%b/%y %I:%M %p|%B %d, %Y|%Y%m%d|%m.%Y|%Y-%m|"
    "%b %Y|%G-W%V|%Y-%m-%d %H:%M EST|%a %b %d %H:%M:%S +0000 %Y|%Y年%m月%d日".split("|"),
)
def test_a_year_of_dates_keeps_its_order_in_any_format(form, write):
    first = datetime.datetime(2024, 7, 2, 9)
    cells = [(first + datetime.timedelta(days=9 * i)).strftime(form) for i in range(40)]
    data = read_labelled(with_times(write, cells), time="opened")
    assert data.times == sorted(data.times) and len(set(data.times)) == len(set(cells))
    assert re.search(f"oldest time is '{re.escape(cells[0])}'.*'{re.escape(cells[-1])}'", str(data))


@pytest.mark.parametrize("option", ["group", "time"])
@pytest.mark.parametrize("role", ["text", "label"])
def test_a_column_serves_one_purpose(option, role, write):
    message = refusal(with_labels(write, ["a", "b"]), **{option: role})
    assert f"--{role} and --{option} name one column, '{role}'" in message


def test_the_group_column_is_no_rival_for_the_labels(write):
    rows = [[text, f"c{i % 5}", "ab"[i % 2]] for i, text in enumerate(TEXTS)]
    path = write("t.csv", delimited([["text", "shop", "verdict"], *rows]))
    assert "no obvious label" in refusal(path)
    assert "labels in 'verdict'" in str(read_labelled(path, group="shop"))


def test_a_blank_group_column_is_refused(write):
    assert "'opened' is blank" in refusal(with_times(write, ["", " "]), group="opened")


# Workbooks


def workbook(path, sheets, change=lambda book: None):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    change(book)
    book.save(path)
    return path


TABLE = [["text", "label"], *PAIRS]


def test_two_sheets_of_data_are_asked_about(tmp_path):
    path = workbook(tmp_path / "t.xlsx", {"Jan": TABLE[:5], "Feb": TABLE, "Empty": []})
    assert "--sheet one of ['Jan', 'Feb']" in refusal(path)
    assert read_with(path, "--sheet Feb") == (TEXTS, LABELS)
    assert "Sheets not read: 'Jan'" in repr(read_labelled(path, sheet="Feb"))


def test_hidden_cover_and_chart_sheets_are_passed_over(tmp_path):
    def change(book):
        book["Old"].sheet_state = "hidden"
        book.create_chartsheet("Chart", 0).add_chart(BarChart())

    old = [*TABLE, ["stale", "old"]]
    path = workbook(
        tmp_path / "t.xlsx", {"About": [["Our export"]], "Old": old, "Data": TABLE}, change
    )
    assert read(path) == (TEXTS, LABELS)
    assert "Sheets not read: 'About', 'Old' (hidden)" in repr(read_labelled(path))
    assert read(path, sheet="Old")[1][-1] == "old"


def test_cells_are_as_a_person_sees_them(tmp_path):
    def change(book):
        book["S"]["B3"].number_format = "00000"
        book["S"]["C3"].number_format = "0%"
        book["S"].merge_cells("E3:E4")

    rows = [
        [],
        [None, "zip", "share", "text", "label", "on"],
        [None, 501, 0.25, "a_x000D_\nb", "fee", datetime.date(2024, 2, 1)],
        [None, 7, "#N/A", "c", None, datetime.datetime(2024, 1, 1, 9)],
    ]
    path = workbook(tmp_path / "t.xlsx", {"S": rows}, change)
    first, second = open_table(path, Reading()).sample
    assert list(map(str, first[1:4])) == ["00501", "25%", "a\r\nb"] and second[2] == "#N/A"
    data = read_labelled(path, time="on")
    assert data.labels == ["fee", "fee"] and data.rows == [3, 4] and data.times[1] < data.times[0]


@pytest.mark.parametrize(
    "value, code, shown",
    [
        (2.5, "0", "3"),
        (0.125, "0.0%", "12.5%"),
        (0, "#,##0", "0"),
        (1234567.891, '#,##0.00 "kg"', "1,234,567.89 kg"),
        (-5, "#,##0.00_);[Red](#,##0.00)", "(5.00)"),
        (1.5, "0.0#", "1.5"),
        (21234567, "00000-0000", "02123-4567"),
        (1500, "0.00E+00", None),
        (1500, "#,##0,", None),
        (0.5, "# ?/?", None),
    ],
)
def test_number_formats(value, code, shown):
    assert format_number(value, code) == shown


def test_a_stray_cell_costs_nothing_and_a_far_block_is_kept(tmp_path):
    def stray(book):
        book["S"]["XFD2"] = book["S"]["A1048576"] = "x"

    def block(book):
        for number, (text, label) in enumerate(PAIRS, 5000):
            book["S"].cell(number, 1, text)
            book["S"].cell(number, 2, label)

    path = workbook(tmp_path / "t.xlsx", {"S": TABLE}, stray)
    assert len(list(open_table(path, Reading()).rows)) == len(TEXTS)
    assert "left out: XFD2, A1048576" in repr(read_labelled(path))
    assert read(workbook(tmp_path / "t.xlsx", {"S": TABLE}, block))[0] == TEXTS * 2


def test_strict_open_xml(tmp_path):
    usual = workbook(tmp_path / "usual.xlsx", {"S": TABLE})
    with zipfile.ZipFile(usual) as source, zipfile.ZipFile(tmp_path / "t.xlsx", "w") as strict:
        for name in source.namelist():
            content = source.read(name)
            for kind, part in [(b"spreadsheetml", b"main"), (b"officeDocument", b"relationships")]:
                old = b"schemas.openxmlformats.org/%s/2006/%s" % (kind, part)
                content = content.replace(old, b"purl.oclc.org/ooxml/%s/%s" % (kind, part))
            strict.writestr(name, content)
    assert read(tmp_path / "t.xlsx") == (TEXTS, LABELS)


def test_a_small_workbook_that_unpacks_to_300_mb_is_refused(tmp_path):
    path = workbook(tmp_path / "t.xlsx", {"S": TABLE})
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        with archive.open("xl/worksheets/sheet2.xml", "w") as member:
            for _ in range(300):
                member.write(b" " * 10**6)
    assert "unpacks to 300 MB, over the limit" in refusal(path)


def test_a_long_text_shared_by_many_cells_counts_each_time(tmp_path):
    usual = workbook(tmp_path / "usual.xlsx", {"S": [[1]] * 300})
    strings = f'<sst xmlns="x"><si><t>{"a" * 10**6}</t></si></sst>'
    with zipfile.ZipFile(usual) as source, zipfile.ZipFile(tmp_path / "t.xlsx", "w") as shared:
        for name in set(source.namelist()) - {"xl/sharedStrings.xml"}:
            shared.writestr(name, source.read(name).replace(b't="n"><v>1', b't="s"><v>0'))
        shared.writestr("xl/sharedStrings.xml", strings)
    assert "unpacks to 300 MB, over the limit" in refusal(tmp_path / "t.xlsx")


@pytest.mark.parametrize("place", ["heading", "text", "label"])
def test_900_000_combining_marks_are_read_quickly(place, write):
    marks = "a" + "\u0301\u0323" * 450_000
    row = {"heading": ["x", "y"], "text": [marks, "y"], "label": ["x", marks]}[place]
    header = [marks if place == "heading" else "Anliegen", "Category"]
    path = write("t.csv", delimited([header, *PAIRS[:5], row, *PAIRS[5:]]))
    start = time.process_time()
    assert len(read(path)[0]) == len(TEXTS) + 1
    assert time.process_time() - start < 5


# Folders


def test_a_parquet_folder(tmp_path, write):
    frame = pd.DataFrame(PAIRS, columns=["text", "label"])
    write("plain/_SUCCESS", "")
    frame[:7].to_parquet(tmp_path / "plain/part-0.snappy.parquet")
    frame[7:].to_parquet(tmp_path / "plain/part-1.snappy.parquet")
    assert read(tmp_path / "plain") == (TEXTS, LABELS)
    frame.to_parquet(tmp_path / "by_label.parquet", partition_cols=["label"])
    assert sorted(zip(*read(tmp_path / "by_label.parquet"))) == sorted(PAIRS)


def test_train_and_test_are_no_classes(tmp_path, write):
    for i, (text, label) in enumerate(PAIRS[:8]):
        write(f"data/{'train' if i < 4 else 'test'}/{label}/{i}.txt", text)
    advised = refusal(tmp_path / "data").rpartition("such as ")[2]
    assert sorted(zip(*read(advised))) == sorted(PAIRS[:4])
    for label in ("train", "test", "bus"):
        write(f"topics/{label}/1.txt", "a text")
    assert read(tmp_path / "topics")[1] == ["bus", "test", "train"]

"Several columns, labels and files, codebooks and corrections, as people write them."

import json
import re
import shlex

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from kdgcn import InputError, read_labelled
from kdgcn.tables.codebook import read_codebook
from kdgcn.tables.labelled import as_labelled
from kdgcn.text.columns import split_columns

SETS = [["price", "speed"], ["price"], [], ["speed"]]
PREDICTED = "text,prediction,confidence,runner_up,review,correction\n"


def refusal(path, **options):
    with pytest.raises(InputError) as caught:
        read_labelled(path, **options)
    return str(caught.value)


def pairs(data):
    return dict(zip(data.texts, data.labels))


# Columns


def test_a_row_needs_only_one_of_its_columns(write):
    path = write("t.csv", "Subject,Body,Team\nFee,too high,a\n,lost it,b\nPin,#N/A,b\n, ,a\n")
    data = read_labelled(path, text=["subject", 2], label="Team")
    cells = [["Fee", "too high"], ["", "lost it"], ["Pin", ""]]
    assert list(map(split_columns, data.texts)) == cells
    assert (data.text_columns, data.label_columns) == (["Subject", "Body"], ["Team"])
    assert "skipped 1 with no text (row 5)" in str(data)


def test_remembered_columns_keep_their_order_and_are_all_needed(write):
    path = write("t.csv", "Body,Topic,Subject,Team\ntoo high,x,Fee,a\n")
    usual = {"usual_text": ["Subject", "Body"], "usual_label": ["Team"]}
    for text in (None, ["Body", "Subject"]):
        assert pairs(read_labelled(path, text, **usual)) == {"Fee\x1ftoo high": "a"}
    assert "each of 'Subject', 'Body'" in refusal(path, text="Body", **usual)
    assert "each of 'Subject', 'Body'" in refusal(write("u.csv", "text,label\na,b\n"), **usual)


def test_weights(write):
    path = write("t.csv", "text;label;w\na;x;1,5\nb;y;0\nc;y;\nd;x;0.5\n")
    data = read_labelled(path, weight="w")
    assert dict(zip(data.texts, data.weights)) == {"a": 1.5, "c": 1, "d": 0.5}
    assert "skipped 1 with a weight of 0 (row 3)" in str(data)
    for bad in ("-1", "nan", "inf", "high"):
        assert "row 2 has the weight" in refusal(
            write("u.csv", f"text,label,w\na,x,{bad}\n"), weight="w"
        )


# Several labels


@pytest.mark.parametrize(
    "name, content, options",
    [
        (
            "t.csv",
            "text,label\na,price; Speed;\nb,price;price\nc,(None)\nd,speed\ne,\n",
            {"label_separator": ";", "codebook": ["speed"]},
        ),
        (
            "t.csv",
            "text,label\na,\"['price', 'speed']\"\nb,['price']\nc,[]\nd,['speed']\ne,\n",
            {"label_separator": ","},
        ),
        (
            "t.csv",
            "text,price,speed\na,1,1.0\nb,TRUE,\nc,0,no\nd,,x\ne,,\n",
            {"label": ["price", "speed"]},
        ),
        ("t.csv", "text,price,speed\na,1,1\nb,1,0\nc,0,0\nd,0,1\ne,#N/A,0\n", {"label": "2-3"}),
        (
            "t.json",
            json.dumps(
                [{"text": text, "labels": labels} for text, labels in zip("abcde", [*SETS, None])]
            ),
            {},
        ),
    ],
    ids=["separator", "printed lists", "ticks", "run of columns", "json"],
)
def test_having_no_label_is_not_being_unlabelled(name, content, options, write):
    data = read_labelled(write(name, content), **options)
    assert (data.labels, data.unlabeled) == (SETS, ["e"])
    assert "1 text has several labels, and 1 none. A blank is taken as not labelled" in str(data)


def test_among_single_labels_an_empty_list_is_not_labelled_yet(write):
    path = write("t.jsonl", '{"text": "a", "label": ["x"]}\n{"text": "b", "label": []}')
    data = read_labelled(path)
    assert (data.labels, data.unlabeled) == (["x"], ["b"])


def test_blanks_can_mean_no_label(write):
    path = write(
        "t.txt", "__label__price,__label__speed a\n__label__price b\nc\n__label__speed d\n"
    )
    assert read_labelled(path).unlabeled == ["c"]
    assert read_labelled(path, blank_is_none=True).labels == SETS
    assert read_labelled(path, whole_labels=True).labels == ["price; speed", "price", "speed"]
    path.write_text(path.read_text().replace("\nc", "\n__label__(none) c"))
    assert read_labelled(path).labels == SETS
    assert "--label-separator" in refusal(
        write("t.csv", "text,label\na,b\nc,\n"), blank_is_none=True
    )


@pytest.mark.parametrize(
    "cell", ["a; b", "a,b", "a|b", "a#b", "a + b", "a b", "a\nb", "['a', 'b']"]
)
def test_the_separator_that_an_error_names_works(cell, write):
    path = write("t.csv", f'text,label\none,a\ntwo,b\nthree,"{cell}"\n')
    advice = re.search("give --label-separator (.+), or", refusal(path))[1]
    assert read_labelled(path, label_separator=shlex.split(advice)[0]).labels[2] == ["a", "b"]


def test_a_wrong_separator_or_column_is_refused(write):
    path = write("t.csv", "text,label,other\none,a,1\ntwo,b,0\nthree,a|b,1\n")
    assert "--label-separator '|'" in refusal(path, label_separator=";")
    assert "'a, b' has the separator" in refusal(path, label_separator=",", codebook=["a, b"])
    assert "but not 'lost'" in refusal(path, usual_label=["other", "lost"])
    assert "row 2 has 'a' under 'label'" in refusal(path, label=["label", "other"])


def test_a_column_of_ticks_needs_a_heading(write):
    rows = "".join(f"r{i},it was late {i},1,0,1\n" for i in range(9))
    path = write("t.csv", f"Nr,Answer,,price,speed\n{rows}")
    assert "column 3 has no heading" in refusal(path, label="3-5")
    assert read_labelled(path, label="4-5").labels == [["speed"]] * 9


def test_lists_are_joined_by_a_mark_that_no_class_has(write):
    assert (
        read_labelled(write("t.jsonl", '{"text": "a", "label": ["b;c", "d"]}')).label_separator
        == "|"
    )


# Codebooks


def test_codebooks(write):
    described = write("c.csv", "Nr;Label;Description\n1;price ;Too dear, or cheap\n\n2;staff;\n")
    assert read_codebook(described) == {"price": "Too dear, or cheap", "staff": None}
    assert list(read_codebook(write("c.txt", "price\nstaff, drivers\n"))) == [
        "price",
        "staff, drivers",
    ]
    for content, message in [
        ("label\nprice\nPrice\n", "rows 2 and 3"),
        ("price\nstaff\n", "has the heading 'label'"),
        ("code,meaning\nprice,dear\n", "has the heading 'label'"),
        ("label\n", "no class"),
    ]:
        with pytest.raises(InputError, match=message):
            read_codebook(write("c.csv", content))


def test_with_a_codebook_only_its_classes_are_taken_for_labels(write):
    codebook = {"price": None, "staff": None, "1": None}
    rows = "".join(f"North,1,the fare is too high {i},\n" for i in range(9))
    path = write("t.csv", f"Topic,Rating,Answer,Code\n{rows}")
    data = read_labelled(path, codebook=codebook)
    assert (data.labels, len(data.unlabeled), data.text_columns) == ([], 9, ["Answer"])

    path.write_text(
        path.read_text() + "North,1,they were so rude,STAFF\nNorth,1,it was late again,speed\n"
    )
    data = read_labelled(path, codebook=codebook)
    assert data.labels == ["staff", "speed"] and "not in the codebook: 'speed'" in str(data)
    assert read_labelled(write("t.txt", "too dear\nso rude\n"), codebook=codebook).unlabeled == [
        "too dear",
        "so rude",
    ]


# Corrections


@pytest.fixture
def first(write):
    return write("first.csv", "text,label\nfee,billing\ncharge,billing\npin,login\nlater,\n")


@pytest.mark.parametrize(
    "columns",
    ["prediction,confidence,runner_up,review", "prediction,confidence,review", "prediction"],
)
def test_a_prediction_is_never_taken_for_a_label(columns, write):
    cells = ",".join(["billing"] * len(columns.split(",")))
    rows = "".join(f"my fee number {i} is high,{cells}\n" for i in range(9))
    path = write("t.csv", f"text,{columns}\n{rows}")
    assert re.search("nobody has checked|no obvious label", refusal(path))
    if "," in columns:
        assert "holds what a model predicted" in refusal(path, label="prediction")


def test_only_checked_rows_are_learned(first, write):
    rows = [
        "web,refund,login,0.6,billing,,Billing ",
        "web,locked,login,0.6,billing,,OK",
        "web,hello,login,0.99,billing,,",
    ]
    review = write("r.csv", f"Channel,{PREDICTED}" + "\n".join(rows))
    for paths in ([first, review], [review, first]):
        data = read_labelled(paths)
        assert data.labels[3:] == ["billing", "login"] and data.unlabeled == ["later", "hello"]
        assert data.reviewed == [False, False, False, True, True]
        assert (data.files[3], data.rows[3]) == (str(review), 2)
    for label in (None, "correction"):
        assert pairs(read_labelled(review, label=label)) == {"refund": "billing", "locked": "login"}


def test_a_correction_replaces_the_older_label_and_no_row_counts_twice(first, write):
    header = "text,label,prediction,correction\n"
    one = write(
        "one.csv",
        f"{header}fee,billing,login,login\ncharge,billing,login,\npin,login,login,\nlater,,login,ok\n",
    )
    two = write("two.csv", f"{header}fee,billing,login,\nlater,,login,billing\n")
    data = read_labelled([first, one, two])
    assert data.texts == ["fee", "charge", "pin", "later"] and not data.unlabeled
    assert data.labels == ["login", "billing", "login", "billing"]
    assert data.reviewed == [False, False, False, True]  # "fee" is still part of the first sample


def test_a_correction_reaches_one_of_many_copies(write):
    first = write("first.csv", "text,label\n" + "n/a,other\n" * 3 + "n/a,\nfee,billing\n")
    review = write(
        "r.csv",
        "text,label,prediction,correction\n" + "n/a,other,other,\n" * 3 + "n/a,,other,billing\n",
    )
    assert read_labelled([first, review]).labels == ["other"] * 3 + ["billing"] * 2


def test_a_slip_is_no_class_and_a_new_class_is_declared(first, write):
    def review(*corrections):
        rows = "".join(f"t{i},login,{typed}\n" for i, typed in enumerate(corrections))
        return [first, write("r.csv", f"text,prediction,correction\n{rows}")]

    assert re.search("r.csv: row 3 .* did you mean 'billing'", refusal(review("ok", "biling")))
    assert "--label-separator" in refusal(review("billing; login"))
    data = read_labelled(review("scams", "New: Scams", "new:login"))
    assert data.labels[3:] == ["Scams", "Scams", "login"] and "1 class as new: 'Scams'" in str(data)


def test_a_class_called_ok_is_that_class(write):
    path = write("r.csv", f"{PREDICTED}a,bad,0.5,ok,,ok\nb,bad,0.5,ok,,confirmed\n")
    assert read_labelled(path).labels == ["ok", "bad"]


def test_corrections_with_several_labels(write):
    first = write("first.csv", "text,price,speed\nz,1,0\n")
    rows = "a,price;speed,ok\nb,speed,Price\nc,,ok\nd,price,speed;\ne,price,\nf,price,(none)\n"
    review = write("r.csv", f"text,prediction,correction\n{rows}")
    data = read_labelled([first, review], label=["price", "speed"], blank_is_none=True)
    assert (data.labels[1:], data.unlabeled) == ([*SETS, []], ["e"])


def test_each_correction_answers_its_own_prediction(first, write):
    twice = "text,prediction,correction,prediction_2,correction_2\n"
    twice += "a,login,ok,billing,\nb,login,,billing,ok\nc,login,ok,billing,ok\n"
    assert read_labelled([first, write("r.csv", twice)]).labels[3:] == [
        "login",
        "billing",
        "billing",
    ]
    moved = write("r.csv", "text,correction,prediction\na,ok,login\n")
    assert read_labelled([first, moved]).labels[3:] == ["login"]


def test_options_for_the_first_file_do_not_garble_the_corrections(write):
    first = write("first.txt", "billing fee\nlogin pin\n")
    review = write("r.csv", "column_1,column_2,prediction,correction\n17,locked,login,ok\n")
    data = read_labelled([first, review], text=2, label=1, delimiter="space", no_header=True)
    assert pairs(data) == {"fee": "billing", "pin": "login", "locked": "login"}


@pytest.mark.parametrize("encoding", ["cp1250", "utf-8-sig"])
def test_corrections_keep_their_accents_in_either_encoding(encoding, write):
    first = write("first.csv", "text,label\nłąka,wieś\n", "cp1250")
    review = write("r.csv", "text,prediction,correction\nżółć,wieś,ok\n", encoding)
    assert pairs(read_labelled([first, review], encoding="cp1250")) == {
        "łąka": "wieś",
        "żółć": "wieś",
    }


def test_further_files(first, write):
    rows = "".join(f"web,where is my parcel {i}\n" for i in range(9))
    unlabelled = write("new.csv", f"Channel,Message\n{rows}")
    more = write("more.jsonl", '{"text": "otp", "Team": "login"}')
    data = read_labelled([first, unlabelled, more])
    assert data.labels == ["billing", "billing", "login", "login"] and len(data.unlabeled) == 10
    assert "given twice" in refusal([first, first])
    review = write("r.csv", "Message,prediction,correction\nhi,login,ok\n")
    assert "no class in common" in refusal([unlabelled, review])  # Channel is no label


# pandas


def test_labels_from_python_keep_their_types_and_index():
    frame = pd.DataFrame({"text": list("abc"), "label": pd.array([7, None, 8])}, list("xyz"))
    for data in (as_labelled(frame), as_labelled(frame.text, frame.label)):
        assert (data.labels, data.rows, data.unlabeled) == ([7, 8], ["x", "z"], ["b"])
    assert as_labelled(frame.text, frame.label, sample_weight=[1, 2, 3]).weights == [1, 3]
    assert as_labelled(frame, sample_weight=[1, 2, 3]).weights == [1, 3]
    assert as_labelled(as_labelled(frame), reviewed=[False, True]).reviewed == [False, True]
    with pytest.raises(InputError, match="3 texts but 2 labels"):
        as_labelled(frame.text, [1, 2])


def test_several_labels_from_python():
    texts = list("abcd")
    matrix = pd.DataFrame({"price": [1, 1, 0, 0], "speed": [1, 0, 0, 1]})
    for data in [
        as_labelled(texts, matrix),
        as_labelled(texts, list(map(set, SETS))),
        as_labelled(texts, ["price;speed", "price", "(none)", "speed"], label_separator=";"),
        as_labelled(matrix.assign(text=texts), label=["price", "speed"]),
        as_labelled(pd.DataFrame({"text": texts, "label": list(map(np.array, SETS))})),
    ]:
        assert list(map(sorted, data.labels)) == SETS
    assert as_labelled(texts, sparse.csr_array(matrix)).labels == [[0, 1], [0], [], [1]]

import json
import os

import pytest

from kdgcn import SourceError, load_benchmark, read_labelled
from kdgcn.core.stand_in import stand_in
from kdgcn.embeddings.encoder import MINILM
from kdgcn.experiments import benchmarks, linear_models, runner, short_texts
from kdgcn.experiments.plan import PLAN, runs
from kdgcn.experiments.runner import measure
from kdgcn.experiments.runs import Run
from kdgcn.experiments.summaries import Results
from kdgcn.knowledge import BuiltinParser, Gazetteer
from kdgcn.knowledge.conllu import read_conllu
from kdgcn.knowledge.parser_training import relation_f1, train_parser

needs_data = pytest.mark.skipif(
    not (os.environ.get("KDGCN_DATA") and os.environ.get("KDGCN_EXTRA")),
    reason="KDGCN_DATA and KDGCN_EXTRA are not set",
)
CONTENT = b"earn\tprofit  rose\nacq\tfirm bought\n" * 5


def test_downloads_are_verified_cached_and_repaired(monkeypatch, empty_cache):
    monkeypatch.delenv("KDGCN_DATA", raising=False)
    replies = [b"tampered", CONTENT, CONTENT, (404, {}, b""), CONTENT]
    with stand_in(lambda _: replies.pop(0)) as url:
        for name in ("r8/train.txt", "r8/test.txt"):
            monkeypatch.setitem(benchmarks.MANIFEST, name, (url, benchmarks.blob_id(CONTENT)))
        with pytest.raises(SourceError, match="checksum"):
            load_benchmark("r8")
        assert (
            load_benchmark("r8").test_texts[:2]
            == load_benchmark("r8").train_texts[:2]
            == ["profit rose", "firm bought"]
        )
        (empty_cache / "benchmarks" / "r8-test.txt").write_text("damaged")
        with pytest.raises(SourceError, match="KDGCN_DATA"):
            load_benchmark("r8")
        assert len(load_benchmark("r8").test_texts) == 10 and not replies


@pytest.fixture
def tiny_r8(write, tmp_path, monkeypatch):
    "A stand-in for R8, which the probes read too."
    write("r8/train.txt", CONTENT)
    write("r8/test.txt", CONTENT)
    monkeypatch.setenv("KDGCN_DATA", str(tmp_path))
    monkeypatch.setattr(runner, "PROBE_SET", "r8")
    yield
    runner.probe.cache_clear()
    runner.dataset.cache_clear()


def test_reproduce_prints_resumes_and_checks_a_row(tiny_r8, command, tmp_path, monkeypatch):
    summary = json.loads(command("reproduce", "r8", "--edges", "wc+c", "--seeds", 2, "--json"))
    assert (summary["accuracy"], summary["std"]) == (100, 0)
    for seeds, new_rows in [(1, 1), (3, 2), (3, 0)]:
        monkeypatch.setitem(PLAN, "tiny", runs("kdgcn", ["r8"], seeds))
        assert command("reproduce", "tiny", "--results", tmp_path / "rows").count("\n") == new_rows
    assert "seed 2: 100.0, stored 100.0" in command("reproduce", f"{tmp_path}/rows/kdgcn.csv:4")
    command("reproduce", "mr", fails="KDGCN_DATA has no mr/")


def test_a_changed_model_makes_its_rows_stale(tiny_r8, command, tmp_path, monkeypatch):
    folder = ["--results", tmp_path / "rows"]
    command("reproduce", "stale", *folder, fails="no rows")
    monkeypatch.setitem(PLAN, "tiny", runs("svm", ["r8"], 2) + runs("kdgcn", ["r8"], 1))
    command("reproduce", "tiny", *folder)
    runner.probe.cache_clear()
    assert command("reproduce", "stale", *folder) == "0 of 3 rows are stale\n"

    monkeypatch.setattr(linear_models, "SVM_COSTS", [0.5])
    runner.probe.cache_clear()
    assert "svm {}: 2 stale, on r8\n2 of 3" in command("reproduce", "stale", *folder)
    results = Results(tmp_path / "rows")
    results.of(("svm", {}), "r8")
    assert "`svm`, 2 of 2" in results.stale_note()
    results.of(("kdgcn", {}), "r8")
    assert "None of the 1" in results.stale_note()

    assert command("reproduce", "tiny", *folder).count("svm r8") == 2
    assert command("reproduce", "stale", *folder) == "0 of 3 rows are stale\n"


def test_a_row_with_no_fingerprint_is_stale_and_is_replaced(
    tiny_r8, write, command, tmp_path, monkeypatch
):
    write("rows/svm.csv", "model,dataset,settings,seed,accuracy,threads\nsvm,r8,{},0,12.5,1\n")
    folder = ["--results", tmp_path / "rows"]
    assert "1 of 1 rows" in command("reproduce", "stale", *folder)
    monkeypatch.setitem(PLAN, "tiny", runs("svm", ["r8"], 1))
    command("reproduce", "tiny", *folder)
    assert Results(tmp_path / "rows").rows[["accuracy", "stale"]].values.tolist() == [[100, False]]


def test_a_short_corpus_is_verified_and_cached(monkeypatch):
    monkeypatch.delenv("KDGCN_EXTRA", raising=False)
    train = {"0": {"text": "fine  film", "label": 1}}
    test = {"0": {"text": "dull", "label": "0"}}
    files = [{"train": train, "test": {}}, {"train": train, "test": test}]
    expected = short_texts.checksum([["1", "fine film"], ["0", "dull"]])
    with stand_in(lambda _: json.dumps(files.pop(0)).encode()) as url:
        monkeypatch.setitem(short_texts.SHORT_SOURCES, "short/mr", (url, expected))
        with pytest.raises(SourceError, match="checksum"):
            short_texts.load_short("short/mr")
        for _ in range(2):
            assert short_texts.load_short("short/mr").train_texts == ["fine film", "dull"]


@needs_data
@pytest.mark.parametrize("name, n_train", list(zip(short_texts.SHORT_SETS, [40, 160, 460, 140])))
def test_the_few_label_protocol(name, n_train):
    corpus = short_texts.load_short(name)
    rows = list(zip(corpus.train_labels, corpus.train_texts))
    assert short_texts.checksum(rows) == short_texts.SHORT_SOURCES[name][1]
    drawn = short_texts.draw_protocol(corpus, seed=0)
    assert len(drawn.train_texts) == n_train
    assert len(drawn.test_texts) == len(rows) - 2 * n_train
    assert drawn.train_texts != short_texts.draw_protocol(corpus, seed=1).train_texts


def test_parser_training_writes_weights_that_parse(write, tmp_path):
    rows = "1 Dogs _ N _ _ 2 nsubj _ _\n2 bark _ V _ _ 0 root _ _\n3 . _ P _ _ 2 punct _ _\n\n".replace(
        " ", "\t"
    )
    train_parser(path := write("tiny.conllu", rows * 30), path, tmp_path / "weights", epochs=2)
    heads, _ = BuiltinParser(tmp_path / "weights").arcs(benchmarks.Preprocessing()(["dogs bark ."]))
    assert heads.tolist() == [1, 1, 1]


@needs_data
@pytest.mark.parametrize("name", benchmarks.BENCHMARKS)
def test_loaders_equal_the_parsed_copies(name):
    assert load_benchmark(name) == benchmarks.load_extra(name)


@needs_data
@pytest.mark.parametrize(
    "name, row",
    {
        "mr": [7108, 3554, 2, 18764, 20.39],
        "ohsumed": [3357, 4043, 23, 14157, 135.82],
        "r8": [5485, 2189, 8, 7688, 65.72],
    }.items(),
)
def test_table_4(name, row):
    assert list(benchmarks.describe(load_benchmark(name)).values()) == row


@needs_data
def test_parser_f1_on_the_treebank():
    f1 = relation_f1(
        BuiltinParser(),
        [s.words for s in read_conllu(benchmarks.extra_file("treebank/en_ewt-ud-test.conllu.gz"))],
    )
    assert f1["nsubj"] >= 0.90 and f1["obj"] >= 0.86 and f1["conj"] >= 0.66


@needs_data
def test_a_real_gazetteer_and_a_real_export():
    [found] = Gazetteer(benchmarks.extra_file("knowledge/dbpedia/surface_forms.tsv.gz")).link(
        ["1860 Munich beat 1. FC Cologne"]
    )
    assert [mention.entity for mention in found] == ["TSV_1860_München", "1._FC_Köln"]
    tickets = read_labelled(benchmarks.extra_file("tickets.csv"))
    assert len(set(tickets.labels)) == 78 and any("£" in text for text in tickets.texts)


@pytest.mark.parametrize(
    "model, settings",
    [
        ("graph_cnn", {}),
        ("bert", {"encoder": MINILM}),
        ("default", {"per_class": 10}),
        ("ecka", {"levels": ["word"]}),
    ],
)
def test_models_that_no_notebook_runs_beat_chance(model, settings, notes):
    texts, labels = notes.texts[:100], notes.labels[:100]
    row = measure(
        Run(model, "mr", json.dumps(settings), 0),
        benchmarks.Benchmark("mr", texts[1:], labels[1:], texts, labels),
    )
    assert row["accuracy"] > 70

"Sources that are files."

import bz2
import gzip
import logging
import sys
from math import log

import numpy as np
import pytest
from conftest import MAKERS

from kdgcn import InputError, SourceError
from kdgcn.embeddings.word2vec import read_word2vec
from kdgcn.knowledge import (
    MEASURES,
    BuiltinParser,
    ConceptTable,
    ConlluParser,
    DBpediaTypes,
    Gazetteer,
    TripleFile,
    WordNet,
)
from kdgcn.knowledge.parser import MAX_SENTENCE, split_sentences
from kdgcn.text.tokens import tokenize

CONLLU = """# newdoc
# sent_id = 1
1 Tea _ NOUN _ _ 3 nsubj:pass _ _
2-3 wasdrunk _ _ _ _ _ _ _ _
2 was _ AUX _ _ 3 aux _ _
3 drunk _ VERB _ _ 0 root _ _
3.1 too _ ADV _ _ _ _ 3:advmod _

1 Eat _ VERB _ _ 0 root _ _
2 -LRB- _ PUNCT _ _ 1 punct _ _
3 figs _ NOUN _ _ 1 dobj _ _
4 dates _ NOUN _ _ 3 conj:and _ _

1 Ice _ NOUN _ _ 2 nsubjpass _ _
2 melted _ VERB _ _ 0 root _ _""".replace(" ", "\t")


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_conllu(line_end, write):
    parser = ConlluParser(write("p.conllu", CONLLU.replace("\n", line_end), "utf-8-sig"))
    assert parser(["ice melted", "", "Tea wasdrunk. Eat (figs, dates)"]) == [
        [("nsubj", "melted", "ice", 1)],
        [],
        [("nsubj", "drunk", "tea", 2), ("obj", "eat", "figs", 2), ("conj", "figs", "dates", 1)],
    ]
    with pytest.raises(SourceError, match="no parse of 'Ice'"):
        parser(["Ice"])


@pytest.mark.parametrize("greeting", ["Hello", "Hello" * 100])
def test_conllu_texts_that_share_an_opening(greeting, write):
    def sentence(subject):
        return f"1 {subject} _ _ _ _ 2 nsubj _ _\n2 all _ _ _ _ 0 root _ _\n\n".replace(" ", "\t")

    names = [f"n{n}" for n in range(200)]
    parser = ConlluParser(
        write("p.conllu", "".join(sentence(greeting) + sentence(n) for n in names))
    )
    parses = parser([f"{greeting} all. {name} all." for name in names])
    assert [[d[2] for d in parse] for parse in parses] == [[greeting.lower(), n] for n in names]
    for absent in ("n7", "n199 all and more"):
        with pytest.raises(SourceError, match="no parse"):
            parser([f"{greeting} all. {absent}"])


@pytest.mark.parametrize(
    "line", ["1\tIce", "1\tIce\t_\t_\t_\t_\t7\tobj\t_\t_", "1\tIce" + "\t_" * 8]
)
def test_broken_conllu(line, write):
    with pytest.raises(InputError, match="before line 2"):
        ConlluParser(write("p.conllu", line))


def test_builtin_parser_on_the_papers_sentence_and_odd_texts():
    *odd, parse = BuiltinParser()(
        ["", "...", "北京", "Its rawness and vitality give it considerable punch"]
    )
    assert odd == [[], [], []] and BuiltinParser()([]) == []
    assert {d[:3] for d in parse} == {
        ("nsubj", "give", "rawness"),
        ("obj", "give", "punch"),
        ("conj", "rawness", "vitality"),
    }
    lengths = split_sentences(tokenize(["word " * 1000, "a . b"])).lengths
    assert lengths.max() <= MAX_SENTENCE and lengths.sum() == 1003


def test_the_six_scores_by_hand(write):
    table = ConceptTable(
        write("c.tsv", "fruit\tapple\t6\nfirm\tapple\t2\nfruit\tpear\t2\ntree\toak\t10\n")
    )
    fruit, firm = log(0.3 / (0.4 * 0.4)), log(0.1 / (0.4 * 0.1))
    expected = {
        "P(c|e)": (6, 2),
        "P(e|c)": (6 / 8, 1),
        "MI": (0.3 * fruit, 0.1 * firm),
        "BLC": (36 / 8, 4 / 2),
        "NPMI": (fruit / -log(0.3), firm / -log(0.1)),
        "PMI^k": (216 / 8, 8 / 2),
    }
    for measure, (a, b) in expected.items():
        assert table.scores(["Apple (food)", "x"], measure) == [
            pytest.approx({"fruit": a / (a + b), "firm": b / (a + b)}),
            {},
        ]
    assert all(
        sum(WordNet().scores(["apple"], measure)[0].values()) == pytest.approx(1)
        for measure in MEASURES
    )


def test_scores_are_renormalised_over_the_top_ten(write):
    table = ConceptTable(
        write("c.tsv", "best\tx\t20\n" + "".join(f"c{i}\tx\t1\n" for i in range(50)))
    )
    assert table.scores(["x"])[0]["best"] == pytest.approx(20 / 29)


@pytest.mark.parametrize(
    "content, encoding",
    [
        ('pet\tcafé dog\t3\nscreen\t"15 inch\t1\n', "utf-8"),
        ("Concept;Instance;Count\r\n\r\npet;Café Dog;3\r\nscreen;télé;\r\n", "cp1252"),
        ("concept,instance\npet,café_dog\n", "utf-16"),
    ],
)
def test_concept_tables_as_people_save_them(content, encoding, write):
    assert ConceptTable(write("c.txt", content, encoding)).scores(["café dog"]) == [{"pet": 1}]


def test_a_table_is_indexed_once_and_again_when_edited(write):
    built = ConceptTable(path := write("c.tsv", "a\tx\t1\n")).index.stat().st_mtime_ns
    assert ConceptTable(path).index.stat().st_mtime_ns == built
    assert ConceptTable(write("c.tsv", "b\tx\t1\n")).scores(["x"]) == [{"b": 1}]


@pytest.mark.parametrize(
    "content, message", [("a\tx\t1\nb\ty\tmany\n", "row 2"), ("a\tx\t-1\n", "row 1"), ("", "empty")]
)
def test_broken_tables_leave_no_index(content, message, write, empty_cache):
    with pytest.raises(InputError, match=message):
        ConceptTable(write("c.tsv", content))
    assert not list((empty_cache / "concepts").iterdir())


def test_triple_files(write):
    lines = '# note\n<http://x.org/K\\u00F6ln> <http://x.org/o#in> <http://x.org/Germany> .\n_:b <http://x.org/p> "1"@en .\n'
    for path in (
        write("t.nt.gz", gzip.compress(lines.encode())),
        write("t.tsv", "head\trelation\ttail\nKöln\tin\tGermany\na\tb\tc\n"),
    ):
        assert TripleFile(path).triples(["köln"]) == [("köln", "in", "Germany")]
    for path in (write("bad.nt", "not triples\n"), write("bad.tsv", "a\tb\n")):
        with pytest.raises(InputError, match="(line|row) 1"):
            TripleFile(path).triples(["a"])


def test_dbpedias_types_as_they_are_published(write, caplog):
    caplog.set_level(logging.WARNING)
    lines = """# started 2022-12-01
<http://dbpedia.org/resource/Köln> <http://www.w3.org/1999/02/22-rdf-syntax-ns#type> <http://dbpedia.org/ontology/City> .
<http://dbpedia.org/resource/Köln> <http://x.org/founded> "-38-1-1"^^<http://www.w3.org/2001/XMLSchema#date> .
<http://dbpedia.org/resource/Rhein> <http://x.org/type> <http://www.w3.org/2002/07/owl#Thing> . # a "note"
"""
    path = write("instance-types_lang=en_specific.ttl.bz2", bz2.compress(lines.encode()))
    assert DBpediaTypes(path).scores(["köln", "Rhein"]) == [{"City": 1}, {}]
    assert TripleFile(path).triples(["Rhein"]) == [("Rhein", "type", "Thing")]
    assert not caplog.records


def test_glove_files_and_links_into_the_hubs_cache(write, tmp_path):
    glove = write("glove.6B.2d.txt", "the 1 0\n1998 0.5 2\n")
    vectors = np.float32([[1, 0], [0.5, 2]])
    binary = b"2 2\nthe " + vectors[0].tobytes() + b"\n1998 " + vectors[1].tobytes()
    link = tmp_path / "vectors.bin.gz"
    link.symlink_to(write("blobs/0f3a", gzip.compress(binary)))
    for path in (glove, write("glove.txt.gz", gzip.compress(glove.read_bytes())), link):
        found = read_word2vec(path, [])
        assert list(found) == ["the", "1998"]
        np.testing.assert_array_equal(list(found.values()), vectors)
    for name, content in [("ragged.txt", "the 1 0\na 1\n"), ("plain.txt.gz", "the 1 0\n")]:
        with pytest.raises(InputError, match="GloVe"):
            read_word2vec(write(name, content), [])


def test_a_missing_extra_is_named(write, monkeypatch):
    monkeypatch.setitem(sys.modules, "gensim.models", None)
    monkeypatch.setitem(sys.modules, "rdflib", None)
    with pytest.raises(SourceError, match=r"pip install '\.\[word2vec\]'"):
        read_word2vec(write("v.txt", "the 1 0\n"), [])
    with pytest.raises(SourceError, match=r"pip install '\.\[rdf\]'"):
        TripleFile(write("t.nt", "<a:a> <a:b> <a:c> .\n")).triples(["a"])
    assert TripleFile(write("t.tsv", "a\tb\tc\n")).triples(["a"]) == [("a", "b", "c")]


def test_kdgcn_through_each_file_source(write):
    facts = {"rex": "dog", "fido": "dog", "old strad": "fiddle", "amati": "fiddle"}
    names = write(
        "names.csv", "name,entity\nrex,poodle\nfido,corgi\nold strad,violin\namati,cello\n"
    )
    for sources in (
        {
            "concepts": ConceptTable(
                write("c.tsv", "".join(f"{c}\t{e}\n" for e, c in facts.items()))
            )
        },
        {
            "concepts": DBpediaTypes(
                write("t.tsv", "".join(f"{e}\ttype\t{c}\n" for e, c in facts.items()))
            )
        },
        {"linker": Gazetteer(names)},
    ):
        model = MAKERS["kdgcn"](**sources).fit(
            ["rex", "old strad"], [0, 1], unlabeled=["amatis", "fido"]
        )
        assert model.transduction_.tolist() == [1, 0]


def test_commands_take_file_sources(write, command, tmp_path):
    table = write("t.csv", "text,label\nTea wasdrunk,a\nIce melted,b\nEat figs dates,a\n")
    options = [
        "--parser",
        write("p.conllu", CONLLU),
        "--linker",
        write("n.csv", "tea,Chai\n"),
        "--concepts",
        write("c.csv", "drink,chai\n"),
    ]
    command("train", table, "-o", tmp_path / "m", "--model", "kdgcn", *options)
    assert "Concepts for it: drink (from tea)" in command("explain", tmp_path / "m", "tea")

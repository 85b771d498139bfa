"The parser, the concept sources and TransE."

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np

from benchmarks.graph import Rows
from benchmarks.timing import in_new_process, seconds
from kdgcn import load_benchmark
from kdgcn.ecka.sequences import Retrieval
from kdgcn.embeddings.transe import filtered_ranking, train_transe
from kdgcn.experiments.benchmarks import BENCHMARKS, extra_file
from kdgcn.experiments.plan import ECKA_SETS
from kdgcn.knowledge import BuiltinParser, DBpediaTypes, Gazetteer, WordNet, WordNetLinker
from kdgcn.knowledge.conllu import read_conllu
from kdgcn.knowledge.gazetteer import linked_entities
from kdgcn.knowledge.parser import split_like_treebank
from kdgcn.knowledge.parser_training import relation_f1, without_punctuation
from kdgcn.knowledge.triples import read_triples
from kdgcn.text.tokens import tokenize


def parser_f1() -> Rows:
    "The built-in parser's F1 on the treebank's test set, with and without punctuation."
    treebank = read_conllu(extra_file("treebank/en_ewt-ud-test.conllu.gz"))
    sentences = [sentence.words for sentence in treebank]
    bare = list(filter(None, map(without_punctuation, sentences)))
    for name, test in {"lower-cased": sentences, "and without punctuation": bare}.items():
        yield {"EWT test": name, **relation_f1(BuiltinParser(), test)}


def knowledge_speed() -> Rows:
    "Words a second through the built-in parser and linker."
    for name in ("mr", "r8"):
        texts = load_benchmark(name).train_texts
        n_words = len(tokenize(texts, split_like_treebank).ids)
        row = {"dataset": name}
        for job, work in {"parsing": BuiltinParser(), "linking": WordNetLinker().link}.items():
            row[f"{job}, words/s"] = round(n_words / seconds(partial(work, texts)))
        yield row


PAPERS_THRESHOLD = 0.5


def coverage() -> Rows:
    "How many training texts have a concept over the paper's threshold, and how many each has."
    sources = {
        "WordNet": (WordNetLinker(), WordNet()),
        "DBpedia sample": (
            Gazetteer(extra_file("knowledge/dbpedia/surface_forms.tsv.gz")),
            DBpediaTypes(extra_file("knowledge/dbpedia/instance_types.tsv.gz")),
        ),
    }
    for name in BENCHMARKS:
        texts = load_benchmark(name).train_texts
        tokens = tokenize(texts)
        row = {"dataset": name}
        for source, (linker, concepts) in sources.items():
            entities = linked_entities(linker, texts, tokens)
            best = [max(scores.values(), default=0) for scores in concepts.scores(entities.words)]
            n_concepts = entities.keep(np.array(best) > PAPERS_THRESHOLD).lengths  # (texts,)
            row[f"{source}: % of texts"] = 100 * (n_concepts > 0).mean()
            row[f"{source}: concepts a text"] = n_concepts.mean()
        yield row


def unseen_entities() -> Rows:
    "How many test mentions ECKA's knowledge level skips, because no training text has the entity."
    retrieve = Retrieval(["knowledge"])
    for name in ECKA_SETS:
        data = load_benchmark(name)
        training = retrieve(data.train_texts, None, WordNet())["knowledge"]
        test = retrieve(data.test_texts, None, WordNet())["knowledge"]
        unseen = test.keep(~np.isin(test.words, training.words))
        share = len(unseen.ids) / len(test.ids)
        yield {"dataset": name, "mentions": len(test.ids), "unseen, %": 100 * share}


def transe() -> Rows:
    "Filtered ranking by TransE on two standard graphs."
    for name, settings in {"umls": {"epochs": 50, "sharpness": 12}, "wn18rr": {}}.items():
        train, valid, test = (
            list(read_triples(extra_file(f"knowledge/{name}/{split}.tsv.gz")))
            for split in ("train", "valid", "test")
        )
        model = train_transe(train, **settings)
        for split, triples in {"validation": valid, "test": test}.items():
            yield {
                "graph": name,
                "split": split,
                **filtered_ranking(model, triples, train + valid + test),
            }


LOOK_UPS = """
import time
from kdgcn import load_benchmark
from kdgcn.knowledge import ConceptTable
from kdgcn.knowledge.gazetteer import linked_names
start = time.perf_counter()
table = ConceptTable({path!r})
indexed = time.perf_counter()
texts = load_benchmark("tagmynews").train_texts
entities = sorted({{entity for _, entity in linked_names(table.linker(texts), texts)}})
table.scores(entities)
result = {{"indexing s": indexed - start, "entities": len(entities), "look-up s": time.perf_counter() - indexed}}
"""


def concept_dump(lines: int = 30_000_000) -> Rows:
    "A generated dump, in which one instance in a hundred is a word of TagMyNews; then that corpus's look-ups."
    words = [
        word for word in tokenize(load_benchmark("tagmynews").train_texts).words if word.isalpha()
    ]
    with TemporaryDirectory() as folder:
        path = str(Path(folder) / "dump.txt")
        duckdb.sql(
            "CREATE OR REPLACE TABLE words AS SELECT unnest($1) AS word, unnest(range(len($1))) AS at",
            params=[words],
        )
        duckdb.sql(f"""
            SELECT 'concept ' || hash(i) % 5000000, word || if(i % 100 = 0, '', ' item ' || hash(-i) % 500), 1 + i % 7
            FROM range({lines}) AS rows(i) JOIN words ON words.at = hash(i + 1) % {len(words)}
        """).write_csv(path, sep="\t", header=False)
        yield {"lines": lines, **in_new_process(LOOK_UPS.format(path=path))}


JOBS = [parser_f1, knowledge_speed, coverage, unseen_entities, transe, concept_dump]

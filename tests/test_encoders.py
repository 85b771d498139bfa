"Sentence encoders: from a stand-in for the hub, from folders, and as the user's own objects."

import hashlib
import json
import logging
import shutil
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from huggingface_hub import constants
from huggingface_hub.utils import enable_progress_bars
from onnx.numpy_helper import to_array
from safetensors.torch import load_file, save_file
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Pooling, StaticEmbedding, Transformer
from transformers import BertConfig, BertModel, BertTokenizer

from kdgcn import InputError, SourceError
from kdgcn.core.records import from_plain, to_plain
from kdgcn.core.stand_in import stand_in
from kdgcn.embeddings import download, export, loaded_encoder, torch_encoder
from kdgcn.embeddings.encoder import (
    E5,
    MAX_PIECES,
    MINILM,
    PINNED_REVISIONS,
    EncoderRecord,
    SentenceEncoder,
    as_encoder,
    encoder_from_version_2,
)
from kdgcn.embeddings.int8 import use_int8

WORDS = "[PAD] [UNK] [CLS] [SEP] [MASK] query : the a cat dog sat ran on mat far away".split()
TEXTS = ["the cat sat on a mat", "a dog ran", "far away"]
COMMIT = "c0" * 20


def forget_what_is_loaded():
    download.download_encoder.cache_clear()
    loaded_encoder._kept.cache_clear()


@pytest.fixture(autouse=True)
def exact_arithmetic(monkeypatch):
    monkeypatch.setenv("KDGCN_FLOAT32", "1")


@pytest.fixture
def exports(tmp_path, monkeypatch):
    "A cache with no export in it."
    monkeypatch.setenv("KDGCN_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "exports"


@pytest.fixture
def traced(tiny_graph, monkeypatch):
    "Spares a test the seconds of tracing the tiny encoder. It lists the times that it did."
    times = []
    monkeypatch.setattr(export, "graph_of", lambda _: times.append(1) or deepcopy(tiny_graph))
    return times


@pytest.fixture(scope="module")
def tiny_original(tmp_path_factory):
    "A tiny encoder that pools the first piece, so that the default pooling gives other vectors."
    bert = tmp_path_factory.mktemp("bert")
    sizes = {"hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 16}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        config = BertConfig(vocab_size=len(WORDS), num_hidden_layers=1, **sizes)
        config.initializer_range = 0.5
        BertModel(config).save_pretrained(bert)
    BertTokenizer(vocab={word: i for i, word in enumerate(WORDS)}).save_pretrained(bert)
    folder = tmp_path_factory.mktemp("encoder")
    model = SentenceTransformer(modules=[Transformer(str(bert)), Pooling(16, "cls")], device="cpu")
    model.save(str(folder), create_model_card=False)
    return folder


@pytest.fixture(scope="module")
def tiny_graph(tiny_original):
    model = torch_encoder.read_model(tiny_original)
    model.transformers_model.set_attn_implementation("eager")
    return export.graph_of(model)


@pytest.fixture
def tiny(tiny_original, tmp_path, exports):
    return shutil.copytree(tiny_original, tmp_path / "private" / "tuned")


def edit_json(path, **changes):
    path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))


def library_vectors(folder, **options):
    model = SentenceTransformer(str(folder), device="cpu")
    return model.encode(TEXTS, normalize_embeddings=True, **options)


class Hub:
    "Answers as the hub does for the repository us/tiny. It withholds the files in `broken`."

    def __init__(self, folder):
        files = [path for path in folder.rglob("*") if path.is_file()]
        self.files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
        self.files["onnx/model.onnx"] = self.files["pytorch_model.bin"] = b"not needed"
        self.newest = COMMIT
        self.broken = set()
        self.down = False
        self.asked = []

    def __call__(self, request):
        path = request["path"].partition("?")[0]
        self.asked.append(path)
        if self.down:
            return 403, {}, b""
        if "/us/tiny" not in path:
            return 404, {"X-Error-Code": "RepoNotFound"}, b""
        if "/tree/" in path:
            return [
                {"type": "file", "path": name, "size": len(content), "oid": self.digest(name)}
                for name, content in self.files.items()
            ]
        if path.startswith("/api/"):
            return {"id": "us/tiny", "sha": self.newest}
        commit, _, name = path.partition("/resolve/")[2].partition("/")
        if name in self.broken:
            return 403, {}, b""
        content = self.files[name]
        headers = {"X-Repo-Commit": commit, "ETag": self.digest(name)}
        return 200, {**headers, "Content-Length": len(content)}, content

    def digest(self, name):
        return hashlib.sha1(self.files[name]).hexdigest()


@pytest.fixture
def hub(tiny, traced, tmp_path, monkeypatch):
    server = Hub(tiny)
    with stand_in(server) as url:
        monkeypatch.setattr(constants, "ENDPOINT", url)
        template = url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        yield server
    forget_what_is_loaded()


def test_an_interrupted_download_is_completed(hub, tiny):
    hub.broken = {"modules.json", "1_Pooling/config.json"}
    with pytest.raises(SourceError, match="could not download.*run again"):
        SentenceEncoder("us/tiny").embed(TEXTS)
    hub.broken = set()
    vectors = SentenceEncoder("us/tiny").embed(TEXTS)
    np.testing.assert_allclose(vectors, library_vectors(tiny), atol=1e-5)
    assert not any(path.endswith((".onnx", ".bin")) for path in hub.asked)


def test_an_encoder_with_only_the_older_weights(hub, tiny, tmp_path, capsys):
    torch.save(load_file(tiny / "model.safetensors"), tmp_path / "weights.bin")
    hub.files["pytorch_model.bin"] = (tmp_path / "weights.bin").read_bytes()
    del hub.files["model.safetensors"]
    enable_progress_bars()
    capsys.readouterr()
    vectors = SentenceEncoder("us/tiny").embed(TEXTS)
    assert capsys.readouterr().err == ""  # no progress bar in a log
    np.testing.assert_allclose(vectors, library_vectors(tiny), atol=1e-5)


def test_a_cached_encoder_asks_the_hub_nothing(hub):
    record = SentenceEncoder("us/tiny").record
    forget_what_is_loaded()
    hub.asked.clear()
    assert record.restore().embed(TEXTS).shape == (3, 16)
    assert SentenceEncoder("us/tiny").record == record
    assert hub.asked == []


def test_a_record_keeps_its_revision_when_the_hub_moves_on(hub, exports, tmp_path):
    record = SentenceEncoder("us/tiny").record
    assert record.revision == COMMIT
    shutil.rmtree(tmp_path / "hub")
    shutil.rmtree(exports)
    forget_what_is_loaded()
    hub.newest = "d1" * 20
    hub.asked.clear()
    record.restore().embed(TEXTS)
    assert hub.asked and all(COMMIT in path for path in hub.asked)


def test_a_cache_that_another_program_filled(hub, tmp_path):
    record = SentenceEncoder("us/tiny").record
    cached = tmp_path / "hub" / "models--us--tiny"
    shutil.rmtree(cached / "trees")
    forget_what_is_loaded()
    hub.down = True
    assert SentenceEncoder("us/tiny").record == record

    (cached / "snapshots" / COMMIT / "modules.json").unlink()  # as AutoModel leaves it
    forget_what_is_loaded()
    with pytest.raises(SourceError, match="incomplete"):
        SentenceEncoder("us/tiny").embed(TEXTS)
    hub.down = False
    assert SentenceEncoder("us/tiny").record == record


def test_each_fault_is_named(hub, tiny, tmp_path):
    (tiny / "tokenizer.json").unlink()
    faults = {
        "us/typo": "neither a folder nor a model",
        "./missing": "there is no folder",
        tmp_path: "does not hold a whole encoder",
        tiny: "no vocabulary",
    }
    for name, cause in faults.items():
        with pytest.raises(SourceError, match=f"{cause}.*--encoder none, ECKA --vectors") as caught:
            SentenceEncoder(name).embed(TEXTS)
        assert "connection" not in str(caught.value)


def test_a_folder_is_found_again_though_its_path_is_not_stored(tiny, traced, tmp_path, monkeypatch):
    monkeypatch.chdir(tiny.parent)
    encoder = as_encoder("./tuned")
    record = encoder.record
    assert record.name == "tuned" and "private" not in repr(record)
    monkeypatch.chdir(tmp_path)
    for setting in (None, "tuned", "./tuned"):
        assert (record.restore(setting).embed(TEXTS) == encoder.embed(TEXTS)).all()

    moved = tiny.rename(tmp_path / "moved")
    with pytest.raises(SourceError, match="tuned.*--encoder FOLDER"):
        record.restore()
    assert record.restore(moved).embed(TEXTS).shape == (3, 16)
    with pytest.raises(SourceError, match="not the encoder"):
        replace(record, fingerprint="0").restore(moved).embed(TEXTS)


def test_a_path_in_a_file_of_format_2_still_leads_to_the_encoder(tiny, traced, monkeypatch):
    monkeypatch.delenv("KDGCN_FLOAT32")  # the file itself must ask for float32
    fingerprint = torch_encoder.TorchEncoder(tiny, MAX_PIECES).fingerprint
    plain = encoder_from_version_2({"name": str(tiny), "fingerprint": fingerprint, "prefix": ""})
    assert "private" not in repr(plain)
    encoder = from_plain(plain).restore()
    np.testing.assert_allclose(encoder.embed(TEXTS), library_vectors(tiny), atol=1e-5)


@pytest.mark.filterwarnings("ignore:this encoder will not export .its pooling leaves out")
@pytest.mark.parametrize("include_prompt", [True, False])
def test_a_default_prompt_is_used(include_prompt, tiny):
    prompts = {"prompts": {"ours": "the cat "}, "default_prompt_name": "ours"}
    edit_json(tiny / "config_sentence_transformers.json", **prompts)
    edit_json(tiny / "1_Pooling/config.json", include_prompt=include_prompt, pooling_mode="mean")
    encoder = SentenceEncoder(tiny)
    assert encoder.record.prefix == "the cat "
    np.testing.assert_allclose(encoder.embed(TEXTS), library_vectors(tiny), atol=1e-5)


def test_the_prefix_follows_the_files_and_not_the_folders_name(tiny, traced, tmp_path):
    assert SentenceEncoder(shutil.copytree(tiny, tmp_path / "phase5-model")).record.prefix == ""
    shutil.copy(download.download_encoder(E5, PINNED_REVISIONS[E5]) / "README.md", tiny)
    assert SentenceEncoder(tiny).record.prefix == "query: "
    assert SentenceEncoder(tiny, prefix="").record.prefix == ""


def test_a_static_model(tiny, tmp_path):
    words = StaticEmbedding(BertTokenizer.from_pretrained(tiny), embedding_dim=8)
    folder = tmp_path / "static"
    SentenceTransformer(modules=[words], device="cpu").save(str(folder), create_model_card=False)
    with pytest.warns(UserWarning, match="no transformer.*PyTorch runs it"):
        record = as_encoder(folder).record
    assert record.runtime == "PyTorch in float32"
    vectors = record.restore().embed([*TEXTS, ""])
    np.testing.assert_allclose(vectors[:3], library_vectors(folder), atol=1e-5)
    assert not vectors[3].any()


def test_a_model_that_states_no_limit(tiny, monkeypatch):
    model = torch_encoder.read_model(tiny)
    limits = [None]
    unstated = property(lambda _: limits[-1], lambda _, limit: limits.append(limit))
    monkeypatch.setattr(SentenceTransformer, "max_seq_length", unstated)
    monkeypatch.setattr(torch_encoder, "read_model", lambda _: model)
    assert torch_encoder.TorchEncoder(tiny, MAX_PIECES).encode(["cat " * 600], "").shape == (1, 16)
    assert limits[-1] == MAX_PIECES


def test_a_sentence_transformer_object(tiny, traced):
    model = SentenceTransformer(str(tiny), device="cpu")
    record = as_encoder(model).record
    again = record.restore(SentenceTransformer(str(tiny), device="cpu"))
    np.testing.assert_allclose(again.embed(TEXTS), library_vectors(tiny), atol=1e-5)
    with pytest.raises(SourceError, match="SentenceTransformer object"):
        record.restore()
    model[1].pooling_mode = "mean"
    for other in (model, tiny):
        with pytest.raises(SourceError, match="not the encoder"):
            record.restore(other).embed(TEXTS)


class Returns:
    def __init__(self, vectors):
        self.embed = lambda texts: vectors


def test_objects_may_return_any_rows_of_numbers():
    rows = [[3, 4], [0, 0]]
    for vectors in (rows, iter(rows), np.array(rows, float), torch.tensor(rows)):
        found = as_encoder(Returns(vectors)).embed(["a", "b"])
        np.testing.assert_allclose(found, [[0.6, 0.8], [0, 0]])


@pytest.mark.parametrize("vectors", [None, [1, 2], [[1]], [[1], [1, 2]], [[1], [np.nan]]])
def test_an_object_that_returns_something_else_is_refused(vectors):
    with pytest.raises(InputError, match="one vector of finite numbers"):
        as_encoder(Returns(vectors)).embed(["a", "b"])


def test_what_is_no_encoder_is_refused():
    with pytest.raises(InputError, match="encode or embed"):
        as_encoder(42)


@pytest.mark.parametrize(
    "name, fingerprint, prefix",
    [
        (MINILM, "6dddf50f3df806b8fb2994b1df0075d6", ""),
        (E5, "72e63acd1b43a52b103156997b6336f7", "query: "),
    ],
)
def test_the_default_encoders_give_the_librarys_vectors(name, fingerprint, prefix, notes):
    texts = [*notes.texts[:30], "", notes.texts[3], "so long " * 100, "北京 🙂"]
    folder = download.download_encoder(name, PINNED_REVISIONS[name])
    library = SentenceTransformer(str(folder), device="cpu")
    library.max_seq_length = MAX_PIECES
    expected = library.encode([prefix + text for text in texts], normalize_embeddings=True)
    np.testing.assert_allclose(SentenceEncoder(name).embed(texts), expected, atol=1e-5)

    ours = SentenceEncoder(name, precision="int8")
    assert ours.record == EncoderRecord(
        name,
        PINNED_REVISIONS[name],
        fingerprint,
        prefix,
        precision="int8",
        runtime="ONNX Runtime in int8",
    )
    assert 0.98 < np.vecdot(ours.embed(texts), expected).min() < 0.9999


def test_a_vector_does_not_depend_on_its_batch_or_its_thread(notes, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    encoder = SentenceEncoder(MINILM, precision="int8")
    texts = notes.texts[:60]
    with ThreadPoolExecutor(4) as threads:
        alone = np.vstack(list(threads.map(encoder.embed, [[text] for text in texts])))
    np.testing.assert_allclose(encoder.embed(texts), alone, atol=1e-6)


def test_a_model_predicts_in_the_precision_of_its_training(monkeypatch):
    in_float32 = SentenceEncoder(MINILM).record
    monkeypatch.delenv("KDGCN_FLOAT32")
    in_int8 = SentenceEncoder(MINILM).record
    assert in_float32.restore().runtime == "ONNX Runtime in float32"
    monkeypatch.setenv("KDGCN_FLOAT32", "1")
    assert in_int8.restore(SentenceEncoder(MINILM)).runtime == "ONNX Runtime in int8"
    with pytest.raises(InputError, match="'int8' or 'float32'"):
        SentenceEncoder(MINILM, precision="int4")


def test_no_pair_of_integer_products_overflows_16_bits(tiny_graph):
    "Processors without VNNI would clip such a sum."
    graph = deepcopy(tiny_graph)
    use_int8(graph)
    stored = {constant.name: to_array(constant) for constant in graph.graph.initializer}
    products = [node for node in graph.graph.node if node.op_type == "MatMulIntegerToFloat"]
    largest = max(np.abs(stored[node.input[1]].astype(int)).max() for node in products)
    assert len(products) == 6 and 2 * 255 * largest < 2**15


def test_an_encoder_that_loses_too_much_in_8_bits_runs_in_32(tiny, traced, monkeypatch):
    monkeypatch.setitem(export.MIN_COSINE, "int8", 0.999999)
    assert SentenceEncoder(tiny, precision="int8").record.precision == "float32"


def test_a_wrong_export_is_not_used(tiny, traced, exports):
    edit_json(tiny / "1_Pooling/config.json", pooling_mode="mean")  # `traced` pools the first piece
    with pytest.warns(UserWarning, match="other vectors.*PyTorch runs it"):
        vectors = SentenceEncoder(tiny).embed(TEXTS)
    np.testing.assert_allclose(vectors, library_vectors(tiny), atol=1e-5)
    assert not list(exports.glob("*.zip"))


def test_threads_and_copies_of_a_folder_share_one_export(tiny, traced, tmp_path):
    folders = [tiny, tiny, shutil.copytree(tiny, tmp_path / "copy")]
    with ThreadPoolExecutor(3) as threads:
        found = list(threads.map(lambda folder: SentenceEncoder(folder).embed(TEXTS), folders))
    assert len(traced) == 1 and (found[0] == found[2]).all()


def test_a_damaged_export_is_made_again(tiny, traced, exports):
    expected = SentenceEncoder(tiny).embed(TEXTS)
    [path] = exports.glob("*.zip")
    whole = path.read_bytes()
    middle = len(whole) // 2
    flipped = whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]
    for damaged in (b"", whole[:middle], flipped):
        path.write_bytes(damaged)
        forget_what_is_loaded()
        assert (SentenceEncoder(tiny).embed(TEXTS) == expected).all()
        assert path.read_bytes() != damaged
    assert len(traced) == 4


def test_a_cache_that_cannot_be_written(tiny, traced, exports):
    exports.parent.write_text("a file in the folder's place")
    np.testing.assert_allclose(SentenceEncoder(tiny).embed(TEXTS), library_vectors(tiny), atol=1e-5)


def test_a_tuned_encoder_is_found_from_its_record(tiny, exports, monkeypatch):
    monkeypatch.setattr(loaded_encoder, "MAX_TUNED_EXPORTS", 1)
    exports.mkdir(parents=True)
    (exports / "tuned-old.zip").touch()
    rng = np.random.default_rng(0)
    b = rng.normal(size=(16, 2)).astype(np.float16)
    a = rng.normal(size=(2, 16)).astype(np.float16)
    base = SentenceEncoder(tiny)
    record = base.with_updates({"encoder.layer.0.output.dense.weight": [b, a]}).record

    model, prefix = base.trainable()
    weight = model.transformers_model.encoder.layer[0].output.dense.weight
    weight.data += torch.tensor(b).float() @ torch.tensor(a).float()
    expected = model.encode(TEXTS, prompt=prefix, normalize_embeddings=True)
    assert np.abs(expected - library_vectors(tiny)).max() > 0.1
    forget_what_is_loaded()
    found = from_plain(to_plain(record)).restore().embed(TEXTS)
    np.testing.assert_allclose(found, expected, atol=1e-5)
    [kept] = exports.glob("*.zip")
    assert kept.name != "tuned-old.zip"
    with pytest.raises(SourceError, match="does not fit"):
        base.with_updates({"no.such.weight": [b, a]}).embed(TEXTS)


def test_only_a_missing_weight_that_matters_is_reported(tiny, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("transformers"), "propagate", True)
    weights = load_file(tiny / "model.safetensors")
    weights["lm_head.bias"] = weights.pop("pooler.dense.bias")
    save_file(weights, tiny / "model.safetensors")
    torch_encoder.read_model(tiny)
    assert "LOAD REPORT" not in caplog.text

    del weights["encoder.layer.0.output.dense.bias"]
    save_file(weights, tiny / "model.safetensors")
    torch_encoder.read_model(tiny)
    assert "output.dense.bias" in caplog.text

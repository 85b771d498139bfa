import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import MAKERS
from safetensors.numpy import save

from kdgcn import ModelFileError, SourceError, decide, load
from kdgcn.core import model_file
from kdgcn.core.files import atomic
from kdgcn.knowledge import Gazetteer

RELEASED = Path(__file__).parent / "released"


@pytest.mark.parametrize("name", ["kdgcn", "ecka", "default"])
def test_version_1_files_still_predict(name):
    expected = json.loads((RELEASED / "expected.json").read_text())
    found = load(RELEASED / f"v1-{name}.kdgcn").predict_proba(expected["texts"])
    np.testing.assert_allclose(found, expected[name], atol=1e-3)


@pytest.mark.parametrize("name", ["kdgcn", "ecka", "neighbours", "sparse"])
def test_version_2_files_still_predict_and_review(name, monkeypatch, tmp_path):
    monkeypatch.setenv("KDGCN_FLOAT32", "1")
    expected = json.loads((RELEASED / "expected-v2.json").read_text())
    texts = expected["texts"]
    load(RELEASED / f"v2-{name}.kdgcn").save(tmp_path / "again")
    for model in (load(RELEASED / f"v2-{name}.kdgcn"), load(tmp_path / "again")):
        found = model.predict_proba(texts)
        np.testing.assert_allclose(found, expected[name]["probabilities"], atol=1e-3)
        assert decide(model, texts)["review"].tolist() == expected[name]["review"]
        assert (model.threshold_, model.text_columns_) == (0.8125, ["Message"])


@pytest.mark.parametrize("name", ["kdgcn", "views", "columns", "codebook", "tuned"])
def test_version_3_files_still_predict_and_review(name):
    expected = json.loads((RELEASED / "expected-v3.json").read_text())[name]
    rows = pd.DataFrame(expected["rows"]) if name == "columns" else expected["rows"]
    model = load(RELEASED / f"v3-{name}.kdgcn")
    # Encoders in int8 magnify the differences between processors.
    np.testing.assert_allclose(model.predict_proba(rows), expected["probabilities"], atol=0.02)
    assert list(decide(model, rows)["review"]) == expected["review"]


def test_any_damage_is_a_clear_error(write):
    whole = (RELEASED / "v1-kdgcn.kdgcn").read_bytes()
    flips = [
        whole[:i] + bytes([whole[i] ^ 0x55]) + whole[i + 1 :]
        for i in range(0, len(whole), len(whole) // 40)
    ]
    for content in [
        b"",
        b"text,label\n",
        whole[:-1],
        whole[:100],
        save({"x": np.zeros(1)}),
        *flips,
    ]:
        with pytest.raises(ModelFileError):
            load(write("m.kdgcn", content))


def test_newer_and_oversized_files_are_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(model_file, "FORMAT_VERSION", model_file.FORMAT_VERSION + 1)
        model_file.write_state(tmp_path / "m", {})
    with pytest.raises(ModelFileError, match="newer.*upgrade"):
        load(tmp_path / "m")
    monkeypatch.setattr(model_file, "MAX_FILE_BYTES", 10)
    with pytest.raises(ModelFileError, match="limit"):
        load(tmp_path / "m")


def test_a_model_names_the_source_that_it_needs(tmp_path):
    linker, texts = Gazetteer([("rex", "poodle"), ("strad", "violin")]), ["rex", "strad"]
    MAKERS["sparse"](linker=linker).fit(texts, [0, 1]).save(tmp_path / "m")
    with pytest.raises(SourceError, match="needs the Gazetteer.*linker="):
        load(tmp_path / "m").predict(texts)
    assert load(tmp_path / "m", linker=linker).predict(texts).tolist() == [0, 1]


def test_a_private_file_stays_private_while_it_is_replaced(tmp_path):
    (path := tmp_path / "private").touch(0o600)
    with atomic(path) as draft:
        draft.write_text("new")
        assert not draft.stat().st_mode & draft.parent.stat().st_mode & 0o044
        assert draft.parent != tmp_path
    assert path.read_text() == "new" and path.stat().st_mode & 0o777 == 0o600

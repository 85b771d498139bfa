"A loaded model on a server: threads share it, and it needs neither PyTorch nor the hub."

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conftest import MAKERS

from kdgcn import SourceError, decide, load
from kdgcn.embeddings.encoder import MINILM, SentenceEncoder

PREDICT = """
import sys
from kdgcn.app.cli import run
assert run(["predict", "notes.kdgcn", "new.txt", "-o", "out.csv"]) == 0
imported = {"torch", "transformers", "huggingface_hub"} & set(sys.modules)
assert not imported, imported
"""


def test_threads_get_the_answers_of_one_thread(fitted, notes, tmp_path):
    texts = notes.texts[1:65:2]
    expected = [decide(fitted, [text]) for text in texts]
    fitted.save(tmp_path / "model")
    model = load(tmp_path / "model")  # its look-up tables are made while the threads run

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as threads:
            found = list(threads.map(lambda text: decide(model, [text]), texts))
    finally:
        sys.setswitchinterval(interval)
    for ours, serial in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours.probabilities, serial.probabilities, atol=1e-6)
        assert ours["review"] == serial["review"]


def test_copied_exports_predict_with_no_pytorch_and_no_hub(notes, tmp_path):
    model = MAKERS["default"]().fit(notes.texts[::5], notes.labels[::5])
    model.save(tmp_path / "notes.kdgcn")
    copied = [encoder.copy_export(tmp_path / "cache") for encoder in model.encoders()]
    (tmp_path / "new.txt").write_text("\n".join(notes.texts[1:11]), encoding="utf-8")

    offline = {"KDGCN_CACHE": "cache", "HF_HOME": "no-downloads", "HF_HUB_OFFLINE": "1"}
    subprocess.check_call(
        [sys.executable, "-c", PREDICT], cwd=tmp_path, env={**os.environ, **offline}
    )
    assert len(copied) == 2
    assert len((tmp_path / "out.csv").read_text(encoding="utf-8-sig").splitlines()) == 11


def test_an_export_that_is_missing_is_not_copied_in_silence(tmp_path, monkeypatch):
    encoder = SentenceEncoder(MINILM)
    encoder.embed(["loaded from the usual cache"])
    monkeypatch.setenv("KDGCN_CACHE", str(tmp_path))
    with pytest.raises(SourceError, match="no export"):
        encoder.copy_export(tmp_path / "service")

from pathlib import Path

import pytest

from kdgcn import ECKAClassifier, KDGCNClassifier, TextClassifier, read_labelled
from kdgcn.app.cli import run
from kdgcn.core.files import cache_folder

EXAMPLES = Path(__file__).parents[1] / "examples"
MAKERS = {
    "kdgcn": lambda **kw: KDGCNClassifier(random_state=0, hidden=32, max_epochs=40, **kw),
    "views": lambda **kw: KDGCNClassifier(views="separate", random_state=0, **kw),
    "ecka": lambda **kw: ECKAClassifier(random_state=0, filters=16, max_epochs=6, **kw),
    "sparse": lambda **kw: TextClassifier(random_state=0, encoder=None, **kw),
    "default": lambda **kw: TextClassifier(random_state=0, **kw),
}


EXPORTS = cache_folder("exports")  # shared by all the tests, since an export takes seconds


def new_cache(tmp_path_factory):
    "An empty cache, but for the encoders' exports."
    folder = tmp_path_factory.mktemp("cache")
    (folder / "exports").symlink_to(EXPORTS, target_is_directory=True)
    return folder


@pytest.fixture(autouse=True)
def empty_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("KDGCN_CACHE", str(folder := new_cache(tmp_path_factory)))
    return folder


@pytest.fixture(scope="session")
def notes():
    return read_labelled(EXAMPLES / "notes.csv")


@pytest.fixture(scope="session", params=MAKERS)
def make(request):
    return MAKERS[request.param]


@pytest.fixture(scope="session")
def fitted(make, notes, tmp_path_factory):
    "Each model, trained on the even rows of the sample."
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KDGCN_CACHE", str(new_cache(tmp_path_factory)))
        return make().fit(notes.texts[::2], notes.labels[::2], unlabeled=notes.texts[1:40:2])


@pytest.fixture
def write(tmp_path):
    def write(name, content, encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True, parents=True)
        path.write_bytes(content.encode(encoding) if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def command(capsys):
    "Run the command and return its output; `fails` is what its one line of error must hold."

    def command(*arguments, fails=None):
        status = run([str(argument) for argument in arguments])
        out, error = capsys.readouterr()
        assert status == (1 if fails else 0), error
        assert not fails or (fails in error and error.count("\n") == 1), error
        return out

    return command

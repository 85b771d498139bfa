"The SVM with many classes, where each is trained on a thinned set of negatives."

import numpy as np
import pytest
from scipy import sparse

from kdgcn.ensemble import linear_svm
from kdgcn.ensemble.linear_svm import CrossValidatedSVM, take_rows, thin_out

N_TEXTS = 3000
N_CLASSES = 60


@pytest.fixture(scope="module")
def clusters():
    random = np.random.default_rng(0)
    targets = np.arange(N_TEXTS) % N_CLASSES
    points = random.normal(size=(N_CLASSES, 24))[targets] + random.normal(size=(N_TEXTS, 24))
    return np.float32(points / 7), targets, random.integers(3, size=(1, N_TEXTS))


@pytest.mark.parametrize("n_ranked", [0, 1, 5, 1000])
def test_the_kept_negatives_stand_for_all_of_them(n_ranked):
    kept, stands_for = thin_out(n_ranked, n_hard=10)
    assert stands_for.sum() == n_ranked
    assert kept[:10].tolist() == list(range(min(10, n_ranked)))
    assert len(kept) < 70


def test_taking_rows_of_factors_keeps_their_kernel():
    first = sparse.random_array((30, 40), density=0.05, format="csr", random_state=0)
    second = sparse.random_array((40, 90), density=0.05, format="csr", random_state=1)
    rows = np.array([7, 2, 19, 11])
    left, right = take_rows([first, second], rows)
    taken = (left @ right).toarray()
    whole = (first @ second).toarray()[rows]
    assert taken.shape[1] < whole.shape[1]
    np.testing.assert_allclose(taken @ taken.T, whole @ whole.T)


def test_thinning_is_as_accurate_as_the_exact_solution(clusters, monkeypatch):
    features, targets, splits = clusters
    svm = CrossValidatedSVM(targets, splits, np.ones(N_TEXTS))
    thinned = svm.fit(features, hard_negatives=1)
    monkeypatch.setattr(linear_svm, "MAX_THINNED_SHARE", 0)
    exact = svm.fit(features, hard_negatives=1)

    assert not np.allclose(thinned.weights, exact.weights, atol=1e-3)
    accuracies = [np.mean(s.held_out[0].argmax(1) == targets) for s in (thinned, exact)]
    assert accuracies[0] > accuracies[1] - 0.015 > 0.8
    assert np.mean((features @ thinned.weights + thinned.bias).argmax(1) == targets) > accuracies[0]


def test_thinning_gives_random_labels_no_held_out_accuracy(clusters):
    _, targets, splits = clusters
    own_word = sparse.eye_array(N_TEXTS, dtype=np.float32, format="csr")
    solution = CrossValidatedSVM(targets, splits, np.ones(N_TEXTS)).fit(own_word, hard_negatives=1)
    assert np.mean(solution.weights.argmax(1) == targets) > 0.99
    assert np.mean(solution.held_out[0].argmax(1) == targets) < 2 / N_CLASSES


def test_an_indicator_matrix_gives_the_same_svm_and_may_have_an_empty_class(clusters):
    features, targets, splits = clusters
    features = features[:300]
    targets = targets[:300] % 4
    matrix = targets[:, None] == np.arange(5)
    one = CrossValidatedSVM(targets, splits[:, :300], np.ones(300)).fit(features)
    several = CrossValidatedSVM(matrix, splits[:, :300], np.ones(300)).fit(features)
    np.testing.assert_allclose(several.held_out[..., :4], one.held_out, atol=0.01)
    assert several.held_out[..., 4].max() < -0.5

import numpy as np
import pytest
from hmmlearn.hmm import GaussianHMM
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.mixture import GaussianMixture

from vocalrs import OptionError, htk
from vocalrs.hmm import Decoder, HmmSet, Rules

PERIOD = 100_000
both_kinds = pytest.mark.parametrize("kind", ["mfcc", "user"])
both_sizes = pytest.mark.parametrize(("name", "path"), [("mix1", "mix1"), ("mix2", "mix2_herest1")])


def load_hmm_set(path):
    stored = htk.read_models(path)
    return list(stored.models), HmmSet.from_htk(stored)


def read_vectors(directory, pattern):
    return htk.read_parameters(directory / "feat" / f"{pattern.split('/')[-1][:-4]}.htk").vectors


@both_kinds
@both_sizes
def test_scores_match_hvite(golden, kind, name, path):
    directory = golden / kind
    names, models = load_hmm_set(directory / path / "hmmdefs")
    nbest_labels = htk.read_labels(directory / "out" / f"{name}.nbest.mlf")
    assert len(nbest_labels) == 8
    for pattern, alternatives in nbest_labels.items():
        actual = models.scores([read_vectors(directory, pattern)])[0]
        for (label,) in alternatives:
            assert actual[names.index(label.name)] == pytest.approx(label.score, abs=6e-3, rel=1e-6)


@both_kinds
@both_sizes
def test_align_matches_hvite(golden, kind, name, path):
    directory = golden / kind
    names, models = load_hmm_set(directory / path / "hmmdefs")
    for pattern, (labels,) in htk.read_labels(directory / "out" / f"{name}.states.mlf").items():
        _, states = models.align(
            read_vectors(directory, pattern), names.index(labels[0].name.split("[")[0])
        )
        numbers = [int(label.name.split("[")[1][:-1]) - 2 for label in labels]
        assert_array_equal(
            states, np.repeat(numbers, [(x.end - x.start) // PERIOD for x in labels])
        )


@both_kinds
@both_sizes
@pytest.mark.parametrize("block", [1, 7, 10_000])
def test_decoder_matches_hvite_at_any_block_size(golden, kind, name, path, block):
    names, models = load_hmm_set(golden / kind / path / "hmmdefs")
    frames, decoder = read_vectors(golden / kind, "sequence.htk"), Decoder(models, -20, -20)
    for first in range(0, len(frames), block):
        decoder.push(frames[first : first + block])
    ((expected,),) = htk.read_labels(golden / kind / "out" / f"{name}.loop.mlf").values()
    actual = decoder.segments()
    assert [(names[x.node], x.start * PERIOD, x.end * PERIOD) for x in actual] == [
        (x.name, x.start, x.end) for x in expected
    ]
    assert_allclose([x.score for x in actual], [x.score for x in expected], atol=6e-3)


@both_kinds
@pytest.mark.parametrize(
    ("before", "after", "name"),
    [
        *(("init", "hrest1", x) for x in ("up", "down", "arch", "sil")),
        ("mix2_split", "mix2_hrest1", "up"),
    ],
)
def test_trained_matches_one_pass_of_hrest(golden, kind, before, after, name):
    directory = golden / kind
    tokens = [
        read_vectors(directory, line)
        for line in (directory / "scp" / f"{name}.scp").read_text().split()
    ]
    floor = htk.read_models(directory / "macros").variances["varFloor1"]
    fit = load_hmm_set(directory / before / name)[1].trained([tokens], Rules(floor, most_passes=1))
    actual, (_, expected) = fit.models, load_hmm_set(directory / after / name)
    assert not fit.converged
    assert fit.log_likelihoods[0] / len(tokens) == pytest.approx(
        float((directory / after / f"{name}.logprob").read_text()), abs=1e-3
    )
    assert_allclose(actual.means, expected.means, atol=5e-4)
    assert_allclose(actual.covariances, expected.covariances, rtol=5e-4)
    assert_allclose(actual.weights, expected.weights, atol=3e-5)
    assert_allclose(actual.transitions, expected.transitions, atol=3e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("covariance", "sklearn_covariance"),
    [("diagonal", "diag"), ("full", "full"), ("shared", "tied")],
)
@pytest.mark.filterwarnings("ignore:Best performing initialization")
def test_trained_matches_scikit_learn_mixtures(covariance, sklearn_covariance):
    rng = np.random.default_rng(1)
    frames = np.vstack(
        [rng.normal(size=(700, 5)) @ rng.normal(size=(5, 5)) + 3 * i for i in range(3)]
    ).astype(np.float32)
    start, _ = HmmSet.start([[frames]], [(1, 4)], covariance)
    fit = start.trained([[frames]], Rules(ridge=[1e-3] * 5, most_passes=15, tolerance=0))
    precisions = (
        1 / start.covariances if covariance == "diagonal" else np.linalg.inv(start.covariances)
    )
    peer = GaussianMixture(
        4, covariance_type=sklearn_covariance, tol=0, reg_covar=1e-3, max_iter=15,
        weights_init=start.weights, means_init=start.means, precisions_init=precisions,
    ).fit(frames.astype(float))  # fmt: skip
    assert_allclose(fit.models.weights, peer.weights_, atol=1e-5)
    assert_allclose(fit.models.means, peer.means_, atol=1e-4)
    assert_allclose(fit.models.covariances, peer.covariances_, atol=3e-4)
    assert_allclose(fit.models.frame_scores(frames)[:, 0], peer.score_samples(frames), atol=2e-3)


@pytest.mark.slow
def test_align_matches_hmmlearn_for_an_ergodic_model():
    rng = np.random.default_rng(2)
    peer = GaussianHMM(20, "diag")
    peer.startprob_, *rows = rng.dirichlet(np.ones(20), 21)
    peer.transmat_, peer.means_ = np.array(rows), rng.normal(size=(20, 3))
    peer.covars_ = variances = rng.uniform(0.2, 1, (20, 3))
    transitions = np.zeros((22, 22))
    transitions[0, 1:-1], transitions[1:-1, 1:-1], transitions[1:-1, -1] = peer.startprob_, rows, 1
    frames = peer.sample(3000, random_state=0)[0]
    score, states = HmmSet((transitions,), (1,) * 20, np.ones(20), peer.means_, variances).align(
        frames
    )
    expected_score, expected_states = peer.decode(frames)
    assert_array_equal(states, expected_states)
    assert score == pytest.approx(expected_score, rel=1e-6)


@pytest.mark.parametrize("covariance", ["diagonal", "full", "shared"])
def test_trained_converges_on_one_constant_example(covariance):
    examples = [[np.ones((4, 3))]]
    start, variances = HmmSet.start(examples, [(4, 2)], covariance)
    fit = start.trained(examples, Rules(variances, arc_prior=0.5))
    assert fit.converged
    scores = fit.models.scores([np.ones((9, 3)), np.ones((3, 3))])[:, 0]
    assert np.isfinite(scores[0])
    assert scores[1] == -np.inf


@pytest.fixture
def models():
    return HmmSet.start([[np.eye(3)]], [(3, 1)])[0]


@pytest.mark.parametrize(
    ("frames", "cause"),
    [(np.ones((4, 2)), "3 features"), (np.full((4, 3), np.nan), "NaN"), ([], "shape")],
)
def test_scores_rejects_invalid_frames(models, frames, cause):
    with pytest.raises(OptionError, match=cause):
        models.scores([frames])


def test_trained_rejects_an_example_with_fewer_frames_than_states(models):
    with pytest.raises(OptionError, match="fewer frames"):
        models.trained([[np.eye(3)[:2]]])


def test_trained_rejects_a_singular_covariance(models):
    with pytest.raises(OptionError, match="positive definite"):
        models.trained([[np.eye(3)]])


def test_hmm_set_rejects_inconsistent_arrays(models):
    with pytest.raises(OptionError, match="do not fit"):
        HmmSet(models.transitions, (1, 1), models.weights, models.means, models.covariances)

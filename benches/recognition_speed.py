"""Training, classifying and annotating beside hmmlearn and librosa, on one core."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from hmmlearn.hmm import GMMHMM, GaussianHMM
from threadpoolctl import threadpool_limits

import classifier_peers as peers
import vocalrs
from report import print_table, time_jobs
from support import datasets
from vocalrs.hmm import HmmSet, Rules

STATES = 15
DIMS = 39


def build_peer(models: HmmSet, implementation: str) -> GaussianHMM | GMMHMM:
    """The first model, without its exit."""
    states, size = models.states[0], models.sizes[0]
    options = {
        "covariance_type": "diag",
        "n_iter": 1,
        "init_params": "",
        "implementation": implementation,
    }
    peer = GaussianHMM(states, **options) if size == 1 else GMMHMM(states, size, **options)
    arcs = models.transitions[0][1:-1, 1:-1]
    peer.startprob_, peer.transmat_ = np.eye(states)[0], arcs / arcs.sum(axis=1, keepdims=True)
    shape = (states, -1) if size == 1 else (states, size, -1)
    peer.means_, peer.covars_ = (
        x.reshape(shape).copy() for x in (models.means, models.covariances)
    )
    if size > 1:
        peer.weights_ = models.weights.reshape(states, size).copy()
    return peer


def time_kernels(mixtures: int, frames: int) -> list[object]:
    rng = np.random.default_rng(0)
    path = rng.normal(size=(STATES, DIMS))[np.arange(frames) * STATES // frames]
    tokens = [
        (path + rng.normal(size=path.shape)).astype(np.float32) for _ in range(20_000 // frames)
    ]
    models, variances = HmmSet.start([tokens], [(STATES, mixtures)], jobs=1)
    one_pass = Rules(0.01 * variances, most_passes=1)
    models = models.trained([tokens], one_pass, jobs=1).models
    stacked, lengths = np.vstack(tokens).astype(float), [frames] * len(tokens)
    ours, *theirs, our_viterbi, their_viterbi = time_jobs(
        lambda: models.trained([tokens], one_pass, jobs=1),
        *(
            lambda way=way: build_peer(models, way).fit(stacked, lengths)
            for way in ("log", "scaling")
        ),
        lambda: [models.align(token) for token in tokens],
        lambda: build_peer(models, "log").decode(stacked, lengths),
        rounds=5,
    )
    return [
        mixtures,
        frames,
        1e9 * ours / len(stacked),
        min(theirs) / ours,
        1e9 * our_viterbi / len(stacked),
        their_viterbi / our_viterbi,
    ]


def convert_to_wav(calls: list[vocalrs.Call], directory: Path) -> list[vocalrs.Call]:
    """So that neither side's time is spent on decoding FLAC."""
    copies = {
        file: directory / f"{i}.wav" for i, file in enumerate(sorted({x.file for x in calls}))
    }
    for file, copy in copies.items():
        vocalrs.read_audio(file).save(copy)
    return [replace(x, file=copies[x.file], channel=None, time_expansion=None) for x in calls]


def time_classification(name: str, directory: Path) -> list[object]:
    train, test = datasets.split_few_shot(
        convert_to_wav(datasets.load_common_classes(name), directory), 5, 0
    )
    settings = vocalrs.train(train).settings

    def peer() -> None:
        seen, unseen = (
            [peers.compute_cepstra(*peers.load_audio(x), settings) for x in subset]
            for subset in (train, test)
        )
        peers.classify_hmm(seen, [call.label for call in train], unseen, settings.n_states)

    fitting, ours, theirs = time_jobs(
        partial(vocalrs.train, train, jobs=1),
        lambda: vocalrs.train(train, jobs=1).classify(test, jobs=1),
        peer,
        rounds=2,
    )
    return [name, len(train), len(test), fitting, ours, theirs, theirs / ours]


def time_annotation(name: str) -> list[object]:
    train, test = datasets.split_five_songs(name)
    model, files = vocalrs.train(train), sorted({call.file for call in test})[:10]
    extractor, models = model.annotator.extractor, model.annotator.models
    settings = vocalrs.Settings(extractor.frame_length, extractor.hop, 1, extractor.band)
    peer = peers.make_left_to_right(sum(models.states))
    peer.means_ = np.random.default_rng(0).normal(size=(peer.n_components, 26))
    peer.covars_ = np.ones_like(peer.means_)
    ours, theirs = time_jobs(
        lambda: [model.annotate(file, jobs=1) for file in files],
        lambda: [
            peer.decode(peers.compute_cepstra(*peers.load_audio(vocalrs.Call(file)), settings))
            for file in files
        ],
        rounds=2,
    )
    seconds = sum(vocalrs.read_audio(file).duration for file in files)
    return [name, peer.n_components, seconds / ours, theirs / ours]


if __name__ == "__main__":
    threadpool_limits(1)
    print_table(
        f"{STATES} states, {DIMS} dimensions",
        ["Gaussians", "frames a token", "Baum-Welch, ns a frame", "ratio", "Viterbi, ns", "ratio"],
        [time_kernels(mixtures, frames) for mixtures in (1, 4) for frames in (60, 1000)],
    )
    with TemporaryDirectory() as directory:
        rows = [time_classification(name, Path(directory, name)) for name in datasets.CLASSIFIED]
    header = ["set", "train", "test", "train alone", "vocalrs", "peer", "ratio"]
    print_table("From files to labels, s", header, rows)
    rows = [time_annotation(name) for name in datasets.FINCHES[::2]]
    print_table("Annotating", ["set", "states", "times real time", "ratio"], rows)

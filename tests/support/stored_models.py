"""The inputs for each stored model in `fixtures`. `results.json` has the expected outputs."""

from dataclasses import replace

import numpy as np

import vocalrs
from vocalrs import examples

SWEEP_RATE = 256_000


def synthesise_sweeps(seed):
    """Falling sweeps, which are the calls, and as many steady beeps."""
    rng, progress = np.random.default_rng(seed), np.linspace(0, 1, 1280)
    samples, onsets = rng.normal(0, 0.003, SWEEP_RATE), []
    for slot in range(16):
        start = round((0.06 * slot + rng.uniform(0.01, 0.02)) * SWEEP_RATE)
        pitch = 45e3 + 40e3 * np.exp(-5 * progress) if slot % 2 else 26e3 + 0 * progress
        phase = 2 * np.pi * np.cumsum(pitch * rng.uniform(0.95, 1.05)) / SWEEP_RATE
        samples[start : start + len(progress)] += (
            rng.uniform(0.03, 0.4) * np.sin(np.pi * progress) * np.sin(phase)
        )
        onsets += [start / SWEEP_RATE] * (slot % 2)
    return vocalrs.Audio(samples, SWEEP_RATE), onsets


def write_pass(path, pitches):
    """A pass at each pitch, two seconds apart."""
    passes = [np.pad(examples.bat_pass(pitch).samples, (0, 384_000)) for pitch in pitches]
    samples = np.concatenate(passes)
    vocalrs.Audio(samples + np.random.default_rng(0).normal(0, 0.003, len(samples)), 384_000).save(
        path
    )
    return vocalrs.Call(path)


def write_probe_calls(name, directory):
    """Clean calls, then truncated calls and blends of two classes, with intermediate scores."""
    if name == "species":
        return [write_pass(directory / "probe.wav", [45_500, 49_000, 70_000])]
    if name.startswith(("bats", "sweeps")):
        audio, onsets = synthesise_sweeps(50)
        spans = [(onset, onset + 0.005) for onset in onsets]
        beep = np.argmax(np.abs(audio.samples) > 0.02) / SWEEP_RATE
        pair = onsets[0], beep
    else:
        audio, syllables = examples.finch_song(99)
        spans = [x[:2] for x in syllables]
        pair = [next(x[0] for x in syllables if x[2] == label) for label in ("rise", "fall")]
    rate, length = audio.sample_rate, min(b - a for a, b in spans)
    size, samples = round(length * rate), audio.samples
    first, second = (samples[round(onset * rate) :][:size] for onset in pair)
    spans += [(a, a + 0.8 * (b - a)) for a, b in spans[:3]]
    for fraction in (0.1, 0.3, 0.4, 0.5, 0.6, 0.7, 0.9):
        spans.append((len(samples) / rate, (len(samples) + size) / rate))
        blend = fraction * first / first.std() + (1 - fraction) * second / second.std()
        samples = np.concatenate([samples, 0.1 * blend, audio.samples[: 2 * size]])
    replace(audio, samples=samples).save(path := directory / "probe.wav")
    return [vocalrs.Call(path, *span) for span in spans]


def compute_results(path, directory):
    """For each job, a row for each call: its label, onset, offset and score."""
    model, calls = vocalrs.load_model(path), write_probe_calls(path.stem, directory)
    if isinstance(model, vocalrs.Detector):
        results = {"detect": model.detect(calls[0].file)}
    else:
        results = {"classify": model.classify(calls)}
        if model._can_annotate:
            results["annotate"] = model.annotate(calls[0].file, min_score=0)
    return {
        job: [[x.label, x.onset, x.offset, x.score] for x in calls_found]
        for job, calls_found in results.items()
    }

from dataclasses import replace

import vocalrs


def write_songs(directory, seeds, gain=1.0):
    calls = []
    for seed in seeds:
        audio, syllables = vocalrs.examples.finch_song(seed)
        replace(audio, samples=gain * audio.samples).save(path := directory / f"song{seed}.wav")
        calls += [vocalrs.Call(path, *syllable) for syllable in syllables]
    vocalrs.save_calls(calls, directory / "labels.csv")
    return calls

"""How clean each way of listening is on real bat calls, and how fast."""

from functools import partial

import numpy as np

import vocalrs
from report import print_table, time_jobs
from support.listening_metrics import METHODS, compute_snr_db, load_recordings


def report_snr() -> None:
    rows = []
    for name in ("bat-costarica", "bat-tadarida", "bat-species-eu"):
        audios = load_recordings(name)
        ours, divided = (
            np.array([compute_snr_db(vocalrs.listen(audio, method=method)) for audio in audios])
            for method in METHODS[:2]
        )
        gain = ours - divided
        rows.append([name, len(audios), *map(np.median, (ours, divided, gain)), gain.min()])
        rows[-1].append(int((gain >= 12).sum()))
    header = ["set", "files", "synthesis", "division", "gain", "least gain", "files at 12 dB"]
    print_table("SNR in dB, medians over files", header, rows)


if __name__ == "__main__":
    report_snr()
    samples = np.concatenate([audio.samples for audio in load_recordings("bat-tadarida")])
    jobs = (partial(vocalrs.listen, samples, 384_000, method=m, jobs=1) for m in METHODS)
    speeds = [len(samples) / 384_000 / seconds for seconds in time_jobs(*jobs, rounds=3)]
    print_table("Times real time, one core, 384 kHz", METHODS, [speeds])

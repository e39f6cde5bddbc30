"""Recordings and tables for the tests of surveys and activity."""

import csv
import struct

import numpy as np
from scipy.signal import resample_poly

import vocalrs

BAT_RATE = 384_000


def write_recording(path, duration_s=60, **chunks):
    """A constant signal at 100 Hz. Each keyword is a RIFF chunk's name, with its content."""
    vocalrs.Audio(np.full(round(100 * duration_s), 0.1), 100).save(path)
    return append_chunks(path, **chunks)


def append_chunks(path, **chunks):
    body = path.read_bytes()[8:]
    for name, content in chunks.items():
        body += name.encode() + struct.pack("<I", len(content)) + content + bytes(len(content) % 2)
    path.write_bytes(b"RIFF" + struct.pack("<I", len(body)) + body)
    return path


def write_bat_pass(path, pitch_hz=None, sample_rate=BAT_RATE, seed=0):
    """One second with ten calls, or with only noise if there is no `pitch_hz`."""
    samples = np.random.default_rng(seed).normal(0, 0.003, sample_rate)
    if pitch_hz:
        calls = resample_poly(vocalrs.examples.bat_pass(pitch_hz).samples, sample_rate, BAT_RATE)
        samples = 0.3 * samples + calls[:sample_rate]
    vocalrs.Audio(samples, sample_rate).save(path)
    return path


def make_calls(files, label="owl", onset_s=0.2, **fields):
    return [vocalrs.Call(file, onset_s, onset_s + 0.1, label, **fields) for file in files]


def get_cells(table, *names):
    return [tuple(row[name] for name in names) for row in table]


def get_history(result, **options):
    rows = (list(row.values()) for row in result.history(**options))
    return {(label, site): cells for label, site, *cells in rows}


def read_rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def write_rows(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def write_lines(path, *lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines))
    return path

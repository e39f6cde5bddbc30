"""HCopy's configuration and filterbank, recomputed from HTK's formulas."""

import math

import numpy as np


def parse_config(config):
    return dict(line.split(" = ") for line in config.splitlines() if not line.startswith("#"))


def compute_filter_weight_sums(values, rate):
    """The weight that each of HCopy's triangles gives the bins, by HTK's own rules."""
    window = math.floor(int(values["WINDOWSIZE"]) / (1e7 / rate))
    size = 2 ** math.ceil(math.log2(window))
    spacing = 1e7 / math.floor(1e7 / rate) / size
    low, high = float(values["LOFREQ"]), float(values["HIFREQ"])
    last = min(size // 2 - 1, math.floor(high / spacing - 0.5))
    mels = np.log(1 + np.arange(max(1, math.floor(low / spacing + 1.5)), last + 1) * spacing / 700)
    edges = np.linspace(*np.log(1 + np.array([low, high]) / 700), int(values["NUMCHANS"]) + 2)
    return [np.interp(mels, edges[i : i + 3], [0, 1, 0]).sum() for i in range(len(edges) - 2)]

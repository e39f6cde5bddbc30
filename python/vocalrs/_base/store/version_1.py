"""Migration of model files from version 1 to version 2.

Version 1 stored only the fitted parameters. The numbers here are the constants that vocalrs 0.1.0
used with them, so they must never change.
"""

from typing import Any

Document = dict[str, Any]

_FEATURE_CONSTANTS = {
    "range_db": 50, "mean_share": 0.5, "peak_range_db": 20, "steepest": 2, "background_frames": 64,
    "quiet_share": 0.2, "loud_db": 20,
}  # fmt: skip
_DETECTOR_CONSTANTS = {
    "least_share": 1e-9, "gated_line": 1000, "over_lull": 316, "surprise": 10, "most_caution": 10,
    "clutter_time": 0.0015, "rival_range": 6, "skirt_share": 0.03125, "skirt_ratio": 4,
    "noise_score": 9, "dip": 15, "range": 30, "dip_share": 0.12, "flicker_share": 0.25,
    "ultrasonic_dip_share": 0.5, "ultrasonic_flicker_share": 1, "smoothing_frames": 0.5,
    "flicker_frames": 2, "longest_gap_frames": 20, "limits_share": 0.01, "harmonic_jump": 1.4,
    "echo_drop": 10, "echo_delay": 0.025, "knock_level": 3, "knock_lead": 8, "least_rasp": 0.004,
    "highest_rasp": 45_000, "rasp_step": 2000, "sweep_share": 0.7, "least_pulses": 5,
    "shortest_interval": 0.004, "longest_interval": 0.02, "drift": 0.2, "pulse_dip": 6,
    "recent_frames": 40, "steepest": 3, "loud": 30,
}  # fmt: skip


def migrate_version_1(old: Document) -> Document:
    return {"recogniser": _migrate_recogniser, "detector": _migrate_detector}[old["type"]](old)


def _build_part(tag: str, old: Document | None = None, /, **keys: object) -> Document:
    """Return the part `tag` with the keys of `old` and `keys`, and tag any `old["models"]`."""
    if old and old.get("models"):
        keys["models"] = _build_part("hmm_set", old["models"])
    return (old or {}) | keys | {"type": tag}


def _migrate_detector(old: Document) -> Document:
    old_criteria, is_ultrasonic = old["criteria"], old["pitch"] >= 20_000
    frame_length_s = 0.001 if is_ultrasonic else 16 / max(old["pitch"], 1e-9)
    search = {
        "band": old["band"],
        "pitch": old["pitch"],
        "frame_length": frame_length_s,
        "hop": frame_length_s / 2,
    }
    search |= {"is_ultrasonic": is_ultrasonic, "constants": _DETECTOR_CONSTANTS}
    criteria = _build_part("criteria", old_criteria, odds_weight=old_criteria["sway"], most_odds=4)
    return _build_part(
        "detector", old, search=_build_part("peak_search", search), criteria=criteria
    )


def _migrate_recogniser(old: Document) -> Document:
    if annotator := old["annotator"]:
        constants = {"block_frames": 1 << 15, "block_samples": 1 << 22, "quiet_weight": 0.5}
        constants |= {"cut": -10, "label_odds": 1, "clip_ratio": 2}
        annotator = _build_part(
            "hmm_loop", annotator | constants, extractor=_migrate_extractor(annotator["lens"])
        )
    settings = _build_part("settings", old["settings"])
    classifier = _migrate_classifier(old["classifier"], settings["band"])
    parts = {"settings": settings, "classifier": classifier, "annotator": annotator}
    return old | parts | {"training_calls": None}


def _migrate_extractor(old: Document) -> Document:
    if "features" in old:
        return _build_part("spectral", old, constants=_FEATURE_CONSTANTS)
    return _build_part("hcopy" if "config" in old else "htk_project", old)


def _migrate_classifier(old: Document, band: object) -> Document:
    features, scorers, has_peaks = {}, {}, False
    for name, frame_scorer in zip(("main", "mixture", "peaks"), old["judges"], strict=False):
        state_count = max(len(matrix) - 2 for matrix in frame_scorer["models"]["transitions"])
        min_frame_count, extractor = (
            state_count + 2 * (state_count > 1),
            _migrate_extractor(frame_scorer["lens"]),
        )
        features[name] = _build_part("frames", extractor=extractor, least_frames=min_frame_count)
        scorers[name] = _build_part("frame_models", frame_scorer, feature=name)
        has_peaks = frame_scorer["lens"].get("features", "cepstra") != "cepstra"
    if novelty := old["gate"]:
        novelty_extractor, source = novelty["view"], "main"
        if novelty_extractor != old["judges"][0]["lens"]:
            source = "cepstra"
            features[source] = _build_part(
                "frames", extractor=_migrate_extractor(novelty_extractor), least_frames=1
            )
        shape = {"statics": novelty_extractor["cepstra"] + 1, "parts": 5, "mean_share": 0.5}
        features["duration"] = _build_part("log_duration")
        features["template"] = _build_part("template", shape, source=source)
        if has_peaks:
            features["pitch"] = _build_part("pitch", source=name, quantiles=[0.5])
            features["pitch_range"] = _build_part("pitch", source=name, quantiles=[0.15, 0.85])
        limits = {"pitches": novelty["pitches"] or None, "length_ratio": 8, "semitones": 4}
        novelty = _build_part("novelty", novelty | limits, steepness=8)
    for name, summary in zip(
        ("duration", "template", "pitch_range"), old["summaries"], strict=False
    ):
        scorers[name] = _build_part("student_t", summary, feature=name)
    discount = _build_part("misfit_discount", evidence=["main", "mixture"], power=1.5)
    return _build_part(
        "classifier",
        features=_build_part("feature_set", features=features, context=2 * has_peaks),
        evidence=scorers,
        discount=discount if old["summaries"] else None,
        novelty=novelty,
        sharpness=old["sharpness"],
        band=band,
    )

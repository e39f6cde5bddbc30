"""Migration of model files from version 2 onward, each version of which only added keys."""

from typing import Any

# version -> part tag -> added key -> the value that reproduces an older model's behaviour.
_ADDED_KEYS: dict[int, dict[str, dict[str, object]]] = {
    3: {
        "recogniser": {"is_library": False},
        "classifier": {"others": None},
        "hmm_loop": {"pause": 0},
        "feature_set": {"rates": None},
    },
    4: {"recogniser": {"passes": None}},
}


def add_version_keys(document: dict[str, Any], version: int) -> dict[str, Any]:
    """Migrate a document from `version - 1` to `version`, recursively."""
    migrated = {
        key: add_version_keys(x, version) if type(x) is dict else x for key, x in document.items()
    }
    if version == 3 and migrated.get("type") == "spectral":
        migrated["constants"] |= {"steady_frames": 0}
    return migrated | _ADDED_KEYS[version].get(str(migrated.get("type")), {})

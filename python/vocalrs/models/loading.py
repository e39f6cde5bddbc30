"""`load_model`."""

import os
from pathlib import Path
from typing import Annotated, Any, Unpack

from .._base import checks, store
from .._base.files import PathLike, read_first_bytes
from .._base.options.common import FilePath
from .._base.options.declaring import Option, document_options, resolve_options
from ..errors import OptionError
from ..extraction.embedding.pretrained import EmbedderOption, connect_networks
from .detector.trained import Detector
from .from_htk import load_htk_model
from .model import Model


class LoadModelOptions(EmbedderOption, total=False):
    config: Annotated[
        FilePath, Option("The HCopy config of HTK's models", unset="hcopy.cfg beside them")
    ]


@document_options
def load_model(path: PathLike, **options: Unpack[LoadModelOptions]) -> Model | Detector:
    """Read a file written by `Model.save` or `Detector.save`, or models that HTK trained.

    A model that was trained with an embedder needs it again. Without `embedder`, its file is looked
    for beside the model, at the relative path or `hf://` name that the model records, and where it
    was last used on this computer.

    Args:
        path: The file. For HTK, a file of models such as `hmmdefs`, or a project that has been run.

    >>> import vocalrs
    >>> vocalrs.train(vocalrs.examples.finch_calls(0)).save("example.vocalrs")
    >>> vocalrs.load_model("example.vocalrs").labels
    ('fall', 'rise', 'stack', 'trill')
    """
    config = (validated := resolve_options(LoadModelOptions, options)).get("config")
    if Path(path).is_dir() or read_first_bytes(path, 4096).lstrip().startswith((b"~", b"<")):
        return load_htk_model(Path(path), config)
    if config is not None:
        raise OptionError("config is for models that HTK trained; a vocalrs model needs none")
    content, network_location = store.read_model_file(path, Model | Detector)
    model: Model | Detector = content
    embedders = model.embedders if isinstance(model, Model) else ()
    connect_networks(embedders, validated.get("embedder"), Path(path), network_location)
    return model


def resolve_model[Loaded: (Model, Detector)](
    name: str, value: object, model_type: type[Loaded], embedder: Any = None
) -> Loaded:
    """The model that the option `name` holds, loading it if `value` is a path."""
    if isinstance(value, str | os.PathLike):
        value = load_model(value, embedder=embedder)
    if isinstance(value, Detector) and model_type is Model:
        raise OptionError(
            f"{name} must be a Model from train, but is a detector, which has no labels"
        )
    model: Loaded = checks.make_instance_check(model_type)(name, value)
    return model

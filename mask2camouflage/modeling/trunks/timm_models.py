"""Making a timm network, with its pretrained weights from the cache or the hub."""

from typing import Any

import timm
from huggingface_hub import constants, try_to_load_from_cache

from ...errors import InputError
from ...io.hub import switch_telemetry_off

_WEIGHT_FILE = "model.safetensors"
# How timm's constructors refuse an option or a number of levels.
REFUSALS = (TypeError, IndexError, AssertionError)


def create_model(name: str, pretrained: bool, **options: Any) -> Any:
    try:
        source = timm.models.get_pretrained_cfg(name)
    except RuntimeError as error:  # An unknown tag.
        raise InputError(f"MODEL.TRUNK.NAME {name}: {error}") from error
    if not pretrained:
        return timm.create_model(name, **options)
    if source is None or not source.has_weights:
        raise InputError(f"timm has no weights for {name}; set MODEL.TRUNK.PRETRAINED False")

    switch_telemetry_off()
    cached = source.hf_hub_id and try_to_load_from_cache(source.hf_hub_id, _WEIGHT_FILE)
    if isinstance(cached, str) and not source.hf_hub_filename:
        # Given only the name, timm would ask the hub for news at every start.
        options["pretrained_cfg_overlay"] = {"file": cached, "custom_load": False}
    try:
        return timm.create_model(name, pretrained=True, **options)
    except REFUSALS:
        raise
    except Exception as error:  # The hub's client, httpx and safetensors share no base class.
        if isinstance(cached, str):
            raise InputError(
                f"{cached}: cannot be read as the trunk {name} ({error}). {_how_to_fetch(source)}"
            ) from error
        raise InputError(
            f"this model needs the trunk {name}, which could not be downloaded "
            f"({type(error).__name__}: {error}). {_how_to_fetch(source)}"
        ) from error


def _how_to_fetch(source: Any) -> str:
    if not source.hf_hub_id:
        return f"Fetch {source.url} on another machine, into torch's hub/checkpoints folder here"
    return (
        "On a machine that is online, run `pip install huggingface_hub` and `hf download "
        f"{source.hf_hub_id} {source.hf_hub_filename or _WEIGHT_FILE} --cache-dir trunk`. "
        f"Then copy what is in that folder into {constants.HF_HUB_CACHE} on this machine"
    )

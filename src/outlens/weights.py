"""Pretrained weights from the Hugging Face hub. Only fitting needs them: a model's folder holds its own copy."""

import errno
import logging
from pathlib import Path

from outlens.errors import OutlensError
from outlens.files import is_disk_full

WEIGHTS_FILE = "model.safetensors"

logger = logging.getLogger("outlens")


def fetch(hub_name: str) -> Path:
    """The weights file of a hub model such as `timm/vgg16.tv_in1k`. A cached copy is used without asking the hub."""
    import huggingface_hub as hub
    from huggingface_hub import errors

    try:
        if isinstance(cached := hub.try_to_load_from_cache(hub_name, WEIGHTS_FILE), str):
            return Path(cached)
        # One request first: with no network, the download itself would go on trying for minutes.
        hub.get_hf_file_metadata(hub.hf_hub_url(hub_name, WEIGHTS_FILE))
        logger.info("Downloading the pretrained weights %s.", hub_name)
        return Path(hub.hf_hub_download(hub_name, WEIGHTS_FILE))
    except Exception as error:  # The hub's client raises its HTTP library's own errors too.
        if is_disk_full(error):
            raise
        if isinstance(error, OSError) and error.errno in (errno.EACCES, errno.EROFS):
            raise OutlensError(
                f"The cache of pretrained weights, {hub.constants.HF_HUB_CACHE}, cannot be used ({error.strerror}): "
                "set HF_HUB_CACHE to a folder that you can write to."
            ) from error
        absent = isinstance(
            error, errors.HFValidationError | errors.RepositoryNotFoundError | errors.EntryNotFoundError
        )
        if absent and not isinstance(error, errors.LocalEntryNotFoundError):
            raise OutlensError(f"The Hugging Face hub offers no {WEIGHTS_FILE} under the name {hub_name!r}.") from error
        raise OutlensError(
            f"The pretrained weights {hub_name} are not cached, and cannot be downloaded from the Hugging Face hub: "
            "run `outlens fetch` with a network, and copy its cache folder here if that is another machine."
        ) from error

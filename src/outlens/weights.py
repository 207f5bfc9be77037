"""Pretrained weights from the Hugging Face hub. Only fitting needs them: a model's folder holds its own copy."""

import logging
from pathlib import Path

from outlens.errors import OutlensError

WEIGHTS_FILE = "model.safetensors"

logger = logging.getLogger("outlens")


def fetch(hub_name: str) -> Path:
    """The weights file of a hub model such as `timm/vgg16.tv_in1k`. A cached copy is used without asking the hub."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError, HFValidationError, LocalEntryNotFoundError
    from huggingface_hub.errors import RepositoryNotFoundError as RepositoryError

    try:
        cached = try_to_load_from_cache(hub_name, WEIGHTS_FILE)
        if isinstance(cached, str):
            return Path(cached)
        logger.info("Downloading the pretrained weights %s.", hub_name)
        return Path(hf_hub_download(hub_name, WEIGHTS_FILE))
    except LocalEntryNotFoundError as error:
        raise OutlensError(
            f"The pretrained weights {hub_name} are not cached and the Hugging Face hub cannot be reached: "
            "run `outlens fetch` with a network, and copy its cache folder here if that is another machine."
        ) from error
    except (HFValidationError, RepositoryError, EntryNotFoundError) as error:
        raise OutlensError(f"The Hugging Face hub offers no {WEIGHTS_FILE} under the name {hub_name!r}.") from error
    except Exception as error:  # The hub's client raises its HTTP library's own errors when a download breaks off.
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise OutlensError(
            f"The pretrained weights {hub_name} could not be downloaded ({cause}): run `outlens fetch` to try again."
        ) from error

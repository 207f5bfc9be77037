"""Small files laid out as the official StyleGAN2 code writes them, from our own networks."""

import pickle
import sys
import types
from collections import OrderedDict
from unittest import mock

import numpy as np
import torch

from outlens.gans.base import GanConfig
from outlens.gans.registry import build_gan

CONFIG = GanConfig(
    family="stylegan2",
    resolution=16,
    channels=3,
    channel_base=64,
    max_channels=6,
    latent_dim=8,
    mapping_layers=2,
    conv_clamp=256.0,
)


def _reconstruct_persistent_obj(description):
    raise AssertionError("a reader must never call this")


class EasyDict(dict):
    pass


class Network:
    def __getstate__(self):
        return {"version": 4, "static_kwargs": {}, "variables": [("lod", np.zeros(3, np.float32))]}


_FOREIGN = {
    "torch_utils.persistence": _reconstruct_persistent_obj,
    "dnnlib.util": EasyDict,
    "dnnlib.tflib.network": Network,
}
for _module, _thing in _FOREIGN.items():
    _thing.__module__ = _module


class Persistent:
    def __init__(self, module, source):
        taps = torch.tensor([1.0, 3.0, 3.0, 1.0])
        self.source = source
        self.state = {
            "_parameters": OrderedDict(module.named_parameters(recurse=False)),
            "_buffers": OrderedDict(module.named_buffers(recurse=False), unused=None),
            "_modules": OrderedDict((name, Persistent(child, source)) for name, child in module.named_children()),
            "_non_persistent_buffers_set": set(),
            "_init_kwargs": EasyDict(mapping_kwargs=EasyDict()),
            "weight_gain": 1 / np.sqrt(8),
            "bias_gain": 0.01,
            "conv_clamp": 256,
            "c_dim": 0,
        }
        if hasattr(module, "noise_const"):
            self.state["_buffers"]["resample_filter"] = torch.outer(taps, taps) / 64

    def at(self, dotted):
        """The state of a module below this one."""
        first, _, rest = dotted.partition(".")
        return self.state["_modules"][first].at(rest) if first else self.state

    def __reduce__(self):
        description = {"type": "class", "version": 6, "module_src": self.source, "class_name": "X", "state": self.state}
        return _reconstruct_persistent_obj, (description,)


def colour_gan():
    """With no tensor left at zero, so that each of them shows in an image."""
    torch.manual_seed(0)
    gan = build_gan(CONFIG).eval()
    with torch.no_grad():
        for parameter in gan.parameters():
            parameter += 0.3 * torch.randn_like(parameter)
    gan.measure_latents()
    return gan


def networks(gan, source=""):
    return {
        "G": None,
        "D": Persistent(gan.discriminator, source),
        "G_ema": Persistent(gan.generator, source),
        "augment_pipe": None,
        "training_set_kwargs": {"resolution": 16, "xflip": True},
    }


def dumps(content, protocol=4):
    modules = {name: types.ModuleType(name) for name in ("torch_utils", "dnnlib", "dnnlib.tflib", *_FOREIGN)}
    for name, thing in _FOREIGN.items():
        setattr(modules[name], thing.__name__, thing)
    with mock.patch.dict(sys.modules, modules):
        return pickle.dumps(content, protocol)

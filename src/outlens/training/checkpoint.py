"""All that a resume needs, as one safetensors file with JSON in its header: it is whole or it is not there."""

import json
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn
from torch.optim import Optimizer

from outlens.errors import UsageError
from outlens.files import atomic
from outlens.gans.base import Gan
from outlens.training.history import History
from outlens.training.stage import Stage

FILE_NAME = "checkpoint.safetensors"


@dataclass(kw_only=True)
class Place:
    """Where a run stands: in which stage, how far into it, and at what second of the run that stage began."""

    stage: int = 0
    step: int = 0
    images: int = 0
    began: float = 0.0


@dataclass(kw_only=True)
class RunState:
    """
    Attributes:
        identity: What a resume must share with the run that it continues, under the names that the user is shown.
        best: The weights of the snapshot with the lowest rating so far.
    """

    gan: Gan
    stages: list[Stage]
    identity: dict[str, Any]
    place: Place = field(default_factory=Place)
    history: History = field(default_factory=History)
    best: dict[str, Tensor] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        tensors = self._weights() | {f"best/{name}": tensor for name, tensor in self.best.items()}
        groups = {}
        for name, optimizer in self._optimizers().items():
            state = optimizer.state_dict()
            groups[name] = state["param_groups"]
            for index, moments in state["state"].items():
                tensors |= {f"optimizer/{name}/{index}/{key}": value for key, value in moments.items()}
        record = {
            "identity": self.identity,
            "place": asdict(self.place),
            "history": asdict(self.history),
            "groups": groups,
        }
        content = save({name: t.detach().contiguous() for name, t in tensors.items()}, {"run": json.dumps(record)})
        # Written by Python, so that a full disk is an OSError like any other.
        with atomic(path) as partial:
            partial.write_bytes(content)

    def load(self, path: Path) -> None:
        try:
            with safe_open(path, "pt") as file:
                record = json.loads(file.metadata()["run"])
                self._check_identity(record["identity"], path)
                self._restore(record, {name: file.get_tensor(name).clone() for name in file.keys()})  # noqa: SIM118
        except (SafetensorError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise UsageError(f"The checkpoint {path} is damaged or from other networks: delete it.") from error

    def _check_identity(self, stored: dict[str, Any], path: Path) -> None:
        for name, value in json.loads(json.dumps(self.identity)).items():
            if stored[name] != value:
                raise UsageError(f"The run in {path.parent} cannot resume: its {name} was {stored[name]}, not {value}.")

    @torch.no_grad()
    def _restore(self, record: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        self.place, self.history = Place(**record["place"]), History(**record["history"])
        for name, tensor in self._weights().items():
            if tensors[name].shape != tensor.shape:
                raise ValueError(name)
            tensor.copy_(tensors[name])
        self.best = _under("best/", tensors)
        for name, optimizer in self._optimizers().items():
            parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
            state: dict[int, dict[str, Tensor]] = defaultdict(dict)
            for label, value in _under(f"optimizer/{name}/", tensors).items():
                index, key = label.split("/")
                parameter = parameters[int(index)]
                # Fused optimisers need each moment laid out in memory as its parameter is.
                state[int(index)][key] = torch.empty_like(parameter).copy_(value) if value.ndim else value
            optimizer.load_state_dict({"state": dict(state), "param_groups": record["groups"][name]})

    def _weights(self) -> dict[str, Tensor]:
        """Each tensor once, though the stages hold the GAN's networks too."""
        networks = nn.ModuleDict({"gan": self.gan, "stages": nn.ModuleList(self.stages)})
        first: dict[int, tuple[str, Tensor]] = {}
        for name, tensor in networks.state_dict(keep_vars=True).items():
            first.setdefault(id(tensor), (name, tensor))
        return dict(first.values())

    def _optimizers(self) -> dict[str, Optimizer]:
        return self.stages[self.place.stage].optimizers if self.place.stage < len(self.stages) else {}


def _under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}

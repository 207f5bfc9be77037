"""Even tissue of a density that normal bodies do not have at that depth under their wall, and on that side.

Organs lie differently in each patient, but the layers under the body wall are alike in all. Depth lines them up.
"""

import math

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from outlens.scores.learned.base import Remembered
from outlens.scores.learned.descriptors import Sight
from outlens.scores.levels import to_grey

LEVELS, DEPTHS, SECTORS = 17, 13, 24
_LEVEL_REACH = 1.5
"""A place counts toward a level if all its pixels lie within this many levels of it."""

_SOLID = 0.4
"""A grey level from 0 to 1. In a soft-tissue window muscle is above it, and fat below."""

_THINNEST, _THICKENING = 0.013351, 1 / 7
"""Strata are this share of the image's side thick at the wall, and each is thicker by this share than the last."""

_SECTOR_BLUR = 2.5
_POWER = 6
"""The usual area is a power mean over the normals. A high power brings it near the most that any of them has."""

_LEAST_AREA = 0.025
"""Areas count places of 2×2 pixels. This much is added to the usual area, which may be 0."""

_FOLDS, _BATCH = 64, 16


class Strata(Remembered):
    """Its differences are ln(1 + area / usual area), for the density, depth and sector of each place."""

    usual: Tensor
    along: Tensor
    sector: Tensor
    blur: Tensor

    def __init__(self, size: int) -> None:
        super().__init__(size // 2, top=0.0, length=3)
        self.register_buffer("usual", torch.zeros(LEVELS, DEPTHS, SECTORS))
        axis, angles = (torch.arange(self.side) + 0.5) / self.side - 0.5, torch.arange(SECTORS) * math.tau / SECTORS
        down, across = (grid.flatten() for grid in torch.meshgrid(axis, axis, indexing="ij"))
        along = angles.sin()[:, None] * down + angles.cos()[:, None] * across
        apart = (angles[:, None] - angles).cos().clamp(-1, 1).acos() * SECTORS / math.tau
        self.register_buffer("along", along, persistent=False)
        self.register_buffer("sector", along.argmax(0), persistent=False)
        self.register_buffer("blur", (-apart.square() / (2 * _SECTOR_BLUR**2)).softmax(0), persistent=False)

    def describe(self, sight: Sight) -> Tensor:
        """Each place's darkest and brightest level, and its stratum, which is −1 outside the wall."""
        # A median calms noise without making new levels at edges, as a mean would.
        planes = np.stack([cv2.medianBlur(plane, 3) for plane in to_grey(sight.images)])
        grey = torch.from_numpy(planes).to(sight.images)[:, None]
        darkest, brightest = (sign * functional.max_pool2d(sign * grey, 2).flatten(1) for sign in (-1, 1))
        # The solid tissue's convex hull is where no direction goes further than that tissue does.
        furthest = (self.along * (darkest > 255 * _SOLID)[:, None]).amax(2, keepdim=True)
        depth = (furthest - self.along).amin(1)
        # The 0.02 keeps the hull's own places, at depth 0, clear of the edge between outside and inside.
        growth = (0.02 + depth * _THICKENING / _THINNEST).clamp_min(-0.5)
        stratum = (growth.log1p() / _THICKENING).floor().clamp(-1, DEPTHS - 1)
        return torch.stack([darkest, brightest, stratum], 2).view(-1, self.side, self.side, 3)

    def compare(self, descriptors: Tensor) -> Tensor:
        return self._excess(descriptors, self.usual)

    def learn(self, descriptors: Tensor, patient: Tensor, rng: torch.Generator) -> Tensor:
        device = self.usual.device
        _, owner, counts = patient.to(device).unique(return_inverse=True, return_counts=True)
        # Each patient weighs the same. Double precision, as a small area's power is out of single's range.
        weights = functional.one_hot(owner % _FOLDS, _FOLDS).double() / counts[owner, None]
        parts = descriptors.to(device).split(_BATCH)
        powers = torch.zeros(_FOLDS, self.usual.numel(), dtype=torch.float64, device=device)
        for part, weight in zip(parts, weights.split(_BATCH), strict=True):
            powers += weight.T @ self._areas(*self._memberships(part)).flatten(1).double() ** _POWER
        # A row for each fold, that leaves it out, and a last that leaves out none.
        used = 1 - torch.eye(_FOLDS + 1, _FOLDS, dtype=torch.float64, device=device)
        means = used @ powers / (used @ weights.sum(0)).clamp_min(1)[:, None]
        usual = (means ** (1 / _POWER)).float().view(-1, *self.usual.shape)
        self.usual = usual[-1].clone()
        pairs = zip(parts, (owner % _FOLDS).split(_BATCH), strict=True)
        differences = torch.cat([self._excess(part, usual[fold]) for part, fold in pairs])
        self.learn_scale(differences, by_place=False)
        return differences

    def _memberships(self, descriptors: Tensor) -> tuple[Tensor, Tensor]:
        """How wholly each place lies at each level, and the index of its stratum and sector: [batch, level, place]."""
        darkest, brightest, stratum = descriptors.float().flatten(1, 2)[:, None].unbind(3)
        levels, step = torch.arange(LEVELS, device=stratum.device)[:, None], 255 / (LEVELS - 1)
        reach = _LEVEL_REACH * (stratum >= 0) - (brightest - darkest) / (2 * step)
        shares = (reach - ((darkest + brightest) / (2 * step) - levels).abs_()).clamp_(0, 1)
        return shares, (stratum.clamp_min(0).long() * SECTORS + self.sector).expand_as(shares)

    def _areas(self, shares: Tensor, cell: Tensor) -> Tensor:
        areas = shares.new_zeros(len(shares), LEVELS, DEPTHS * SECTORS).scatter_add_(2, cell, shares)
        return areas.view(-1, *self.usual.shape) @ self.blur

    def _excess(self, descriptors: Tensor, usual: Tensor) -> Tensor:
        shares, cell = self._memberships(descriptors)
        ratios = (self._areas(shares, cell) / (usual + _LEAST_AREA)).flatten(2)
        return ratios.gather(2, cell).mul_(shares).amax(1).log1p().view(-1, self.side, self.side)

"""The scores by name. A new one is a function of a `Comparison`, and a line in this table."""

from collections.abc import Iterable
from functools import partial

from outlens.errors import UsageError
from outlens.scores import combined, edges, features, latents, pixels, ssim
from outlens.scores.base import Score
from outlens.scores.settings import ScoreSettings


def _table(settings: ScoreSettings) -> dict[str, Score]:
    return {
        "canny": partial(edges.canny, settings=settings),
        "edges": partial(edges.edges, settings=settings),
        "wd": pixels.wd,
        "mse": partial(pixels.mse, settings=settings),
        "ssim": ssim.ssim,
        "lpips": features.lpips,
        "disc": lambda comparison: comparison.shared(features.disc),
        "res": lambda comparison: comparison.shared(pixels.res),
        "origin": latents.origin,
        "f_anogan": combined.f_anogan,
        "pg_anogan": combined.pg_anogan,
        "latent": latents.latent,
    }


SCORES = _table(ScoreSettings())
"""Every score at the default settings, in the order of the table's columns."""

PAPER_SCORES = tuple(name for name in SCORES if name != "latent")


def build_scores(names: Iterable[str], settings: ScoreSettings) -> dict[str, Score]:
    """The named scores, in the order given."""
    table = _table(settings)
    try:
        return {name: table[name] for name in names}
    except KeyError as error:
        raise UsageError(f"There is no score named {error}: choose from {', '.join(table)}.") from error

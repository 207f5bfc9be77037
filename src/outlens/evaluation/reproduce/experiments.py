"""What each paper did, and what it found."""

import re
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Method:
    """`fit_share` and `score_share` are its parts of a budget in time."""

    preset: str
    name: str
    fit_share: float
    score_share: float


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """
    Attributes:
        methods: In the order in which they run. The StyleGAN2 is last, as its projector can use any time left over.
        scores: The column of each row of the paper's table, and that row's name. The first is the paper's choice.
        glossary: What those names mean.
        size: The resolution that every method keeps under any budget, so that they can be compared.
    """

    name: str
    title: str
    methods: tuple[Method, ...]
    scores: dict[str, str]
    glossary: str
    data: str
    size: int | None = None


SIMILARITY = "ssim_similarity"
"""SSIM itself, where the column `ssim` is 1 − SSIM."""

PATHOLOGY = Experiment(
    name="pathology",
    title="Unsupervised Anomaly Detection in Digital Pathology using GANs",
    methods=(
        Method(preset="f-anogan", name="f-AnoGAN", fit_share=0.17, score_share=0.03),
        Method(preset="pg-anogan", name="pg-AnoGAN", fit_share=0.15, score_share=0.03),
        Method(preset="s2-anogan", name="s2-AnoGAN", fit_share=0.33, score_share=0.29),
    ),
    scores={
        "canny": "A_Canny",
        "f_anogan": "A_f-AnoGAN",
        "pg_anogan": "A_pg-AnoGAN",
        "lpips": "LPIPS",
        "disc": "A_D",
        "mse": "A_MSE",
        "res": "A_res",
        "origin": "A_0",
    },
    glossary=(
        "A_Canny is the number of edge pixels that the reconstruction loses. LPIPS, A_D, A_MSE and A_res are its "
        "distance from the input: in VGG16's features, in the discriminator's, in pixels, and in pixels scaled to "
        "[0, 1]. A_0 is the latent's nearness to the origin. A_f-AnoGAN is A_MSE + A_D, and A_pg-AnoGAN is "
        "0.05·A_res + 0.95·A_0."
    ),
    data="64×64 grey patches of CAMELYON17 lymph nodes: 87,521 to train on, and 9,729 each of healthy and tumour",
    size=64,
)
CT = Experiment(
    name="ct",
    title="StyleGAN2-based Out-of-Distribution Detection for Medical Imaging",
    methods=(Method(preset="stylegan2-ct", name="StyleGAN2", fit_share=0.55, score_share=0.45),),
    scores={"wd": "WD", "mse": "MSE", "ssim": "1 − SSIM", SIMILARITY: "SSIM, not negated"},
    glossary=(
        "Each score compares a slice with its reconstruction. WD is the Wasserstein distance between their grey levels "
        "and MSE their squared error, both inside the body. SSIM is their structural similarity."
    ),
    data="153,945 liver slices of 456 patients at 512×512 in window 50/350, and real needles and ascites",
)
EXPERIMENTS = {experiment.name: experiment for experiment in (PATHOLOGY, CT)}

_FRAMEWORKS = ("f-anogan", "pg-anogan", "s2-anogan")
_PATHOLOGY_AUROC = {
    "canny": (0.75, 0.57, 0.82),
    "f_anogan": (0.21, 0.32, 0.37),
    "pg_anogan": (0.74, 0.70, 0.71),
    "lpips": (0.36, 0.36, 0.64),
    "disc": (0.24, 0.35, 0.36),
    "mse": (0.21, 0.32, 0.37),
    "res": (0.19, 0.33, 0.27),
    "origin": (0.75, 0.70, 0.71),
}
PAPER_PSNR = dict(zip(_FRAMEWORKS, ((16.6, 3.3), (13.4, 2.6), (28.7, 1.7)), strict=True))

_CT_SETS = ("brain", "cervix", "head and neck", "lung", "needles", "ascites")
_CT_ALIASES = {"pelvis": "cervix", "head neck": "head and neck", "needle": "needles"}
_CT_SIMILARITY = (0.02, 0.38, 0.05, 0.49, 0.71, 0.16)
_CT_AUROC = {
    "wd": (0.99, 0.91, 0.97, 0.98, 0.70, 0.66),
    "mse": (0.90, 0.78, 0.96, 0.97, 0.63, 0.50),
    SIMILARITY: _CT_SIMILARITY,
    "ssim": tuple(round(1 - area, 2) for area in _CT_SIMILARITY),
}


def paper_set(name: str) -> str | None:
    """The CT paper's set that a folder of this name is printed beside. It changes nothing that is measured."""
    words = " ".join(re.findall("[a-z]+", name.lower()))
    words = _CT_ALIASES.get(words, words)
    return words if words in _CT_SETS else None


def paper_auroc(preset: str, score: str, set_name: str) -> float | None:
    if preset in _FRAMEWORKS:
        return _PATHOLOGY_AUROC[score][_FRAMEWORKS.index(preset)] if score in _PATHOLOGY_AUROC else None
    column = paper_set(set_name)
    return _CT_AUROC[score][_CT_SETS.index(column)] if column and score in _CT_AUROC else None

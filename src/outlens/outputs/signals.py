"""What each component score means, in words for a reader who has not met it."""

from dataclasses import dataclass

from outlens.calibration.verdicts import EMPTY_MASK


@dataclass(frozen=True)
class Meaning:
    """A short name, what a high value says of the input, and whether the GAN has a part in it."""

    name: str
    finding: str
    uses_gan: bool = True


MEANINGS = {
    "layout": Meaning("Anatomy", "its overall layout is unlike that of the normal images", uses_gan=False),
    "appearance": Meaning("Overall look", "taken as a whole, it looks unlike the normal images", uses_gan=False),
    "makeup": Meaning("Make-up", "it mixes its textures and colours unlike the normal images", uses_gan=False),
    "spot": Meaning("Foreign spot", "one place looks like nothing in the normal images", uses_gan=False),
    "colour": Meaning("Foreign colour", "one place has a colour that normal images lack", uses_gan=False),
    "quality": Meaning("Image quality", "its sharpness, noise or tint is unlike the normal images'", uses_gan=False),
    "texture": Meaning("Texture", "much of it has a texture that is rare in the normal images", uses_gan=False),
    "detail": Meaning("Local structure", "one place holds a structure that normal images lack there", uses_gan=False),
    "strata": Meaning("Layers", "tissue has a density that normal bodies lack at that depth", uses_gan=False),
    "density": Meaning("Local density", "one place has grey levels that normal images lack there", uses_gan=False),
    "histogram": Meaning("Intensities", "its grey levels or colours are unlike the normal images'", uses_gan=False),
    "residual": Meaning("Restoration", "one place differs from its normal version by more than is usual there"),
    "canny": Meaning("Lost edges", "it has edges that its normal version lacks"),
    "edges": Meaning("Edge count", "it has unusually many edges", uses_gan=False),
    "wd": Meaning("Intensity difference", "its intensities are spread differently from those of its normal version"),
    "mse": Meaning("Pixel difference", "it differs from its normal version, pixel by pixel"),
    "ssim": Meaning("Structure difference", "its local structure differs from that of its normal version"),
    "lpips": Meaning("Appearance", "its shapes and textures differ from those of its normal version"),
    "disc": Meaning("Learned features", "the GAN's critic sees other features in it than in its normal version"),
    "res": Meaning("Contrast pattern", "it differs from its normal version even with the contrast matched"),
    "origin": Meaning("Latent size", "its code lies unusually near the origin of the generator's space"),
    "latent": Meaning("Latent distance", "the generator had to reach far from the usual to draw it"),
    "f_anogan": Meaning("Pixels and features", "it differs from its normal version in pixels and learned features"),
    "pg_anogan": Meaning("Pixels and latent", "it differs from its normal version, or its code is unusual"),
    EMPTY_MASK: Meaning("Empty mask", "the mask holds nothing, so the segmenter found no organ", uses_gan=False),
}


def meaning(signal: str) -> Meaning:
    return MEANINGS.get(signal) or Meaning(signal, "this score is high for a normal input")

"""What a calibration promises, in plain words. The console, the pages and DICOM results all say the same."""

import math

from outlens.calibration.calibration import Calibration
from outlens.model import Model
from outlens.projection.base import ProjectorName
from outlens.wording import percent


def promise(calibration: Calibration | None, covers: str = "") -> list[str]:
    """`covers` is the model's sentence on which patients the rate holds for."""
    if calibration is None:
        return [
            "The projector has no calibration, so cases have scores and a rank but no verdict. "
            "Run outlens calibrate on normal images to get one."
        ]
    # n normals give no p-value below 1 / (1 + n).
    asked, needed = percent(calibration.rate), f"{math.ceil(1 / calibration.rate) - 1:,}"
    sentences = [
        f"The threshold is set to flag about {percent(calibration.item_rate)} of normal images, slices or tiles."
    ]
    if calibration.item_rate > calibration.rate:
        sentences.append(
            f"The {asked} asked for takes {needed} of them to calibrate on, spread evenly over the patients."
        )
    sentences.append(covers)
    if calibration.case_rate is None:
        sentences.append(
            "A whole scan or slide is judged by a rule, at no set rate, as too few could be calibrated on."
        )
    elif calibration.case_rate > calibration.rate:
        sentences.append(
            f"Of whole normal scans or slides, expect about {percent(calibration.case_rate)} to be flagged: "
            f"{asked} takes those of {needed} patients to calibrate on."
        )
    else:
        sentences.append(f"Of whole normal scans or slides, expect about {asked} to be flagged.")
    sentences.append(
        "A rate does not hold for another scanner, protocol or stain, and says nothing of how many faults are found."
    )
    return list(filter(None, sentences))


def model_promise(model: Model, projector: ProjectorName) -> list[str]:
    covers = model.info.get("calibration", {}).get(projector, {}).get("covers", "")
    return promise(model.calibrations.get(projector), covers.replace("`", ""))

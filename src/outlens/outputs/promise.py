"""What a calibration promises, in plain words. The console, the pages and DICOM results all say the same."""

import math

from outlens.model import Model
from outlens.projection.base import ProjectorName
from outlens.wording import percent


def promise(model: Model, projector: ProjectorName) -> list[str]:
    if (calibration := model.calibrations.get(projector)) is None:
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
        sentences.append(f"The {asked} asked for needs {needed} of them to calibrate on, spread evenly over patients.")
    sentences.append(model.info.get("calibration", {}).get(projector, {}).get("covers", ""))
    if calibration.case_rate is None:
        sentences.append("Whole scans or slides are judged by a rule, at no set rate: the normals had too few of them.")
    else:
        expected = f"Expect about {percent(calibration.case_rate)} of whole normal scans or slides to be flagged"
        why = (
            f", as {asked} needs {needed} patients to calibrate on" if calibration.case_rate > calibration.rate else ""
        )
        sentences.append(f"{expected}{why}.")
    sentences.append(
        "A rate does not hold for another scanner, protocol or stain, and says nothing of how many faults are found."
    )
    return list(filter(None, sentences))

"""What a calibration promises, in plain words."""

from outlens.calibration.calibration import Calibration
from outlens.outputs.pages.rendering import counted, percent


def promise(calibration: Calibration | None) -> list[str]:
    if calibration is None:
        return [
            "The projector has no calibration, so cases have scores and a rank but no verdict. "
            "Run outlens calibrate on normal images to get one."
        ]
    sentences = [
        f"Of normal images, slices or tiles like those that the model was calibrated on, about "
        f"{percent(calibration.item_rate)} are flagged by chance."
    ]
    if calibration.item_rate > calibration.rate:
        sentences.append(f"A rate of {percent(calibration.rate)} was asked for, but the normals were too few for it.")
    if calibration.cases is None or calibration.case_rate is None:
        sentences.append("The model has no whole normal scans or slides, so it judges those by a rule, at no set rate.")
    else:
        sentences.append(
            f"Of whole normal scans or slides, about {percent(calibration.case_rate)} are flagged by chance; "
            f"this rests on the equivalent of {counted(round(calibration.cases.size), 'case')}."
        )
    return [
        *sentences,
        "A rate does not hold for another scanner, protocol or stain, and says nothing of how many faults are found.",
    ]

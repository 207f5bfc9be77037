"""Case results with chosen scores, judged by a real calibration, and no network behind them."""

from types import SimpleNamespace

import numpy as np

from outlens.calibration.calibration import Calibration
from outlens.calibration.fusion import Fusion
from outlens.calibration.normals import Normals
from outlens.items.preprocessing import Preprocessing
from outlens.outputs.report import ReportBuilder
from outlens.outputs.summary import Summary
from outlens.results import CaseResult, ItemResult, Picture

NORMALS = Normals(
    components={"lpips": np.random.default_rng(0).normal(size=600)},
    patient=np.arange(600) // 20,
    scan=np.arange(600) // 20,
)
FUSION = Fusion.fit(NORMALS, shares={"lpips": 1}, anatomy="lpips")
CALIBRATION = Calibration.fit(NORMALS, FUSION, rate=0.05)
MODEL = SimpleNamespace(
    settings=SimpleNamespace(preset="general", maps=("lpips",)),
    preprocessing=Preprocessing(size=32, channels=1, window=(60, 200)),
    fusion=FUSION,
    info={"calibration": {"encoder": {"covers": "The rate covers new patients."}}},
    calibrations={"encoder": CALIBRATION},
)


def picture(item, side=32, channels=1):
    pixels = np.random.default_rng(item).integers(256, size=(channels, side, side), dtype=np.uint8)
    return Picture(item=item, pixels=pixels, reconstruction=pixels // 2, map=pixels[0] / np.float32(128))


def case(name, scores, *, kind="image", beyond=(), pictures=None, overview=None):
    scores = np.atleast_1d(scores).astype(float)
    p_values, flags = CALIBRATION.judge_items(scores)
    across = int(np.ceil(np.sqrt(len(scores))))
    items = tuple(
        ItemResult(
            path=name,
            item=n,
            score=float(scores[n]),
            p_value=float(p_values[n]),
            flagged=bool(flags[n]),
            components={"lpips": float(scores[n])},
            signal="lpips",
            counted=n not in beyond,
            place={"image": (), "volume": (2.5 * n,), "slide": (n % across * 100, n // across * 100, 100)}[kind],
        )
        for n in range(len(scores))
    )
    worst = max((item for item in items if item.counted), key=lambda item: item.score)
    p_value = worst.p_value if kind == "image" else float(CALIBRATION.cases.p_values(np.array(worst.score)))
    if pictures is None:
        pictures = [picture(int(n)) for n in np.argsort(-scores)[: 12 if kind == "slide" else None]]
    if kind == "slide":
        thumbnail = np.full((200, 200, 3), 220, np.uint8) if overview is None else overview
        overview = thumbnail, 100 * across / thumbnail.shape[1]
    return CaseResult(
        case=name,
        path=f"new/{name}",
        kind=kind,
        status="ok",
        items=items,
        score=worst.score,
        p_value=p_value,
        flagged=p_value <= 0.05,
        signal="lpips",
        pictures=tuple(pictures),
        overview=overview,
    )


def broken(name, message="The file is cut short."):
    return CaseResult(case=name, path=name, kind="unknown", status="error", message=message)


def write_report(path, cases, *, projector="encoder", skipped=()):
    builder = ReportBuilder(MODEL)
    summary = Summary(projector=projector, calibrated=projector in MODEL.calibrations, skipped=skipped)
    for result in cases:
        builder.add(result)
        summary.add(result, MODEL.calibrations.get(projector))
    builder.write(path, summary)
    return path

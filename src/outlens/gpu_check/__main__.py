"""`outlens gpu-check` for a machine that has only the numerical packages."""

import argparse
import logging
from pathlib import Path

from outlens.errors import OutlensError
from outlens.gpu_check.run import SCORED_PRESET, check_device

parser = argparse.ArgumentParser(prog="python -m outlens.gpu_check", description=__doc__)
parser.add_argument("-o", "--output", type=Path, default=Path("gpu-check.json"), help="the JSON file to write")
parser.add_argument("--device", default="cuda", help="cuda or cuda:N; cpu rehearses the command at a tiny size")
parser.add_argument("--preset", default=SCORED_PRESET, help="the detector whose scoring is timed")
parser.add_argument("--overwrite", action="store_true", help="replace the JSON file")
arguments = parser.parse_args()
logging.basicConfig(format="%(message)s")
logging.getLogger("outlens").setLevel(logging.INFO)
try:
    passed = check_device(arguments.device, arguments.output, preset=arguments.preset, overwrite=arguments.overwrite)
except OutlensError as error:
    parser.exit(2, f"Error: {error}\n")
parser.exit(0 if passed else 1)

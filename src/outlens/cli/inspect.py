"""`outlens inspect`: what would be read, and what skipped."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from outlens.cli.console import say, show_progress
from outlens.cli.options import Label, Masks, cut_options
from outlens.wording import which_case


def command(
    inputs: Annotated[list[Path], typer.Argument(metavar="INPUT...", help="Files, folders or zips.")],
    masks: Masks = None,
    label: Label = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")] = False,
) -> None:
    """Show the cases that would be read, and what would be skipped and why. Needs no model."""
    from outlens.readers.inspection import inspect

    cut = cut_options(masks=masks, label=label)
    with show_progress() as progress:
        found = inspect(inputs, progress, masks=cut.masks, label=cut.label)
    say(json.dumps(found, indent=1) if as_json else "\n".join(_lines(found)))
    if found["errors"]:
        raise typer.Exit(1)


def _lines(found: dict[str, list[dict[str, Any]]]) -> list[str]:
    lines = [f"{case['kind']:7} {case['path']} (case {case['case']}): {_facts(case)}" for case in found["cases"]]
    lines += [f"error   {which_case(entry['path'], entry['case'])}: {entry['message']}" for entry in found["errors"]]
    lines += [f"skipped {entry['path']}: {entry['reason']}" for entry in found["skipped"]]
    lines.append(f"Cases: {len(found['cases'])}. Errors: {len(found['errors'])}. Skipped: {len(found['skipped'])}.")
    return lines


def _facts(case: dict[str, Any]) -> str:
    facts = [case.get("modality"), " × ".join(map(str, case["shape"]))]
    if any(case.get("spacing_mm", ())):
        facts.append(" × ".join(f"{step:.3g}" if step else "?" for step in case["spacing_mm"]) + " mm")
    if "min" in case:
        facts.append(f"values {case['min']:g} to {case['max']:g}")
    if "mask" in case:
        facts.append(f"mask {case['mask']} on {case['slices_in_mask']} of {case['shape'][0]} slices")
    if "mpp" in case:
        facts.append(
            f"{case['mpp']:.3g} µm a pixel" if case["mpp"] else "no resolution stated (scoring it needs --mpp)"
        )
    return ", ".join(filter(None, facts))

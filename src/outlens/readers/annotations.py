"""ASAP XML and QuPath GeoJSON as named areas in level-0 pixels."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import shapely
from defusedxml import DefusedXmlException, ElementTree

from outlens.errors import CaseError

ANNOTATION_SUFFIXES = (".xml", ".geojson", ".json")
MAX_FILE_BYTES = 64 << 20
MAX_COORDINATE = 1e8
MAX_TANGLE = 300
"""How many times its own extent an outline that crosses itself may be long. Mending takes time for each crossing."""

_Ring = list[tuple[float, float]]


@dataclass(frozen=True)
class Region:
    """An area, and every name that selects it, in lower case: its own, its classes' and its groups'."""

    names: frozenset[str]
    area: shapely.Geometry


def annotation_files(source: Path) -> list[Path]:
    if source.is_file():
        return [source]
    return sorted(file for file in source.rglob("[!.]*") if file.suffix.lower() in ANNOTATION_SUFFIXES)


def names_slide(file: Path, slide: Path) -> bool:
    """Whether a file is named as `a.xml`, `a.ome.xml` or `a.ome.tif.geojson` are for the slide `a.ome.tif`."""
    stem = slide.stem.casefold()
    return file.stem.casefold() in (slide.name.casefold(), stem, stem.removesuffix(".ome"))


def read_annotations(file: Path) -> list[Region]:
    """The areas in a file. Points and lines have none, and are passed over."""
    try:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise CaseError(f"The annotation file {file.name} is over the limit of {MAX_FILE_BYTES >> 20} MiB.")
        content = file.read_bytes()
        regions = _asap(content) if file.suffix.lower() == ".xml" else _geojson(json.loads(content))
        return [region for region in regions if region.area.area > 0]
    except DefusedXmlException as error:
        raise CaseError(f"The annotation file {file.name} declares XML entities, which are refused.") from error
    except OSError as error:
        raise CaseError(f"The annotation file {file.name} cannot be read: {error.strerror}.") from error
    except (ParseError, ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)[:200]
        raise CaseError(
            f"The annotation file {file.name} is not valid ASAP XML or QuPath GeoJSON ({cause})."
        ) from error


def _asap(content: bytes) -> Iterator[Region]:
    root = ElementTree.fromstring(content)
    if root.tag != "ASAP_Annotations":
        raise ValueError(f"its root is <{root.tag}>")
    parents = {group.get("Name"): group.get("PartOfGroup") for group in root.iter("Group")}
    for annotation in root.iter("Annotation"):
        if annotation.get("Type", "").casefold() in ("dot", "pointset", "measurement"):
            continue
        groups: set[str] = set()
        group = annotation.get("PartOfGroup")
        while group not in (None, "None") and group not in groups:
            groups.add(group)
            group = parents.get(group)
        points = sorted(annotation.iter("Coordinate"), key=lambda point: int(point.get("Order", 0)))
        # ASAP writes numbers in the user's locale, so often with a decimal comma.
        ring = [_point(*(point.attrib[axis].replace(",", ".") for axis in "XY")) for point in points]
        yield Region(_names(annotation.get("Name"), *groups), _polygon([ring]))


def _geojson(content: Any) -> Iterator[Region]:
    if isinstance(content, list):
        for feature in content:
            yield from _geojson(feature)
    elif content["type"] == "FeatureCollection":
        yield from _geojson(content["features"])
    elif content["type"] != "Feature":
        yield Region(frozenset(), _geometry(content))
    elif content["geometry"] is not None:
        properties = content.get("properties") or {}
        if properties.get("objectType") not in ("detection", "cell", "tile"):
            yield Region(_names(properties.get("name"), *_classes(properties)), _geometry(content["geometry"]))


def _classes(properties: dict) -> list[str]:
    """QuPath's derived class `Tumor: Positive` answers to that, and to each of its parts."""
    classification = properties.get("classification") or ""
    if isinstance(classification, dict):
        classification = classification.get("name") or ": ".join(classification.get("names", ()))
    return [classification, *classification.split(":")]


def _geometry(geometry: dict) -> shapely.Geometry:
    kind = geometry["type"]
    if kind == "GeometryCollection":
        return shapely.union_all([_geometry(part) for part in geometry["geometries"]])
    if kind in ("Point", "MultiPoint", "LineString", "MultiLineString"):
        return shapely.Polygon()
    if kind not in ("Polygon", "MultiPolygon"):
        raise ValueError(f"it has an object of type {kind}")
    polygons = [geometry["coordinates"]] if kind == "Polygon" else geometry["coordinates"]
    return shapely.union_all(
        [_polygon([[_point(point[0], point[1]) for point in ring] for ring in rings]) for rings in polygons]
    )


def _polygon(rings: list[_Ring]) -> shapely.Geometry:
    """An outline with its holes. One that crosses itself, as freehand ones do, keeps all that it encloses."""
    if not rings or len(rings[0]) < 3:
        return shapely.Polygon()
    polygon = shapely.Polygon(rings[0], [hole for hole in rings[1:] if len(hole) >= 3])
    if polygon.length > MAX_TANGLE * math.dist(polygon.bounds[:2], polygon.bounds[2:]) and not polygon.is_valid:
        raise ValueError(f"an outline crosses itself and is over {MAX_TANGLE} times as long as its extent")
    return shapely.make_valid(polygon, method="structure", keep_collapsed=False)


def _point(x: str | float, y: str | float) -> tuple[float, float]:
    point = (float(x), float(y))
    if not math.hypot(*point) <= MAX_COORDINATE:
        raise ValueError(f"it has a point at {point}")
    return round(point[0], 4), round(point[1], 4)


def _names(*names: object) -> frozenset[str]:
    return frozenset(str(name).strip().casefold() for name in names if name)

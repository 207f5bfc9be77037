import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from outlens.errors import CaseError
from outlens.readers import annotations
from outlens.readers.annotations import read_annotations
from tests.support.slides import feature, ring, write_asap, write_geojson

ASAP = """<?xml version="1.0"?><ASAP_Annotations><Annotations>
<Annotation Name="Box" Type="Rectangle" PartOfGroup="Micro"><Coordinates>
<Coordinate Order="0" X="0" Y="0"/><Coordinate Order="2" X="10,5" Y="2"/>
<Coordinate Order="1" X="10,5" Y="0"/><Coordinate Order="3" X="0" Y="2"/></Coordinates></Annotation>
<Annotation Name="Cells" Type="PointSet" PartOfGroup="None"><Coordinates>
<Coordinate Order="0" X="0" Y="0"/><Coordinate Order="1" X="5" Y="0"/><Coordinate Order="2" X="5" Y="5"/>
</Coordinates></Annotation></Annotations>
<AnnotationGroups><Group Name="Micro" PartOfGroup="Tumor"/><Group Name="Tumor" PartOfGroup="Micro"/></AnnotationGroups>
</ASAP_Annotations>"""


def summary(path):
    return [(set(region.names), region.area.area) for region in read_annotations(path)]


def test_asap_with_decimal_commas_nested_groups_and_points(tmp_path):
    (tmp_path / "a.xml").write_text(ASAP, encoding="utf-8-sig")
    assert summary(tmp_path / "a.xml") == [({"box", "micro", "tumor"}, 21)]


def test_an_outline_that_crosses_itself_keeps_its_area(tmp_path):
    assert summary(write_asap(tmp_path / "a.xml", [("T", [(0, 0), (10, 10), (10, 0), (0, 10)])]))[0][1] == 50


def test_qupath_holes_multipolygons_classes_and_names(tmp_path):
    features = [
        feature([ring(0, 0, 10, 10), ring(2, 2, 3, 3)], classification={"name": "Tumor"}),
        feature([[ring(0, 0, 2, 2)], [ring(5, 5, 1, 1)]], kind="MultiPolygon", name="Fold"),
        feature([ring(0, 0, 1, 1)], classification={"names": ["Tumor", "Positive"]}),
        feature([3, 4], kind="Point"),
        feature([ring(0, 0, 1, 1)], objectType="cell"),
    ]
    expected = [({"tumor"}, 91), ({"fold"}, 5), ({"tumor", "positive", "tumor: positive"}, 1)]
    assert summary(write_geojson(tmp_path / "a.geojson", features)) == expected
    (tmp_path / "list.json").write_text(json.dumps(features), encoding="utf-8-sig")
    assert summary(tmp_path / "list.json") == expected


def test_the_real_files(shared_data):
    folder = shared_data / "formats" / "annotations"
    assert ["tumor" in names for names, _ in summary(folder / "asap_patient_004_node_4.xml")] == [True] * 3
    assert len(summary(folder / "qupath05.geojson")) == 3


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        (
            "a.xml",
            '<!DOCTYPE a [<!ENTITY a "x"><!ENTITY b "&a;&a;">]><ASAP_Annotations>&b;</ASAP_Annotations>',
            "entit",
        ),
        ("a.xml", "<Annotations/>", "root is <Annotations>"),
        ("a.xml", ASAP.replace("10,5", "nan"), "a point at"),
        ("a.geojson", "[" * 100_000, "not valid"),
        ("a.geojson", "", "not valid"),
        ("a.geojson", '{"features": []}', "'type' is missing"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(CaseError, match=cause):
        read_annotations(tmp_path / name)


def test_the_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(annotations, "MAX_FILE_BYTES", 10)
    with pytest.raises(CaseError, match="over the limit"):
        read_annotations(write_geojson(tmp_path / "a.geojson", []))


def check_read_or_refused(path):
    try:
        assert all(region.area.is_valid and region.area.area > 0 for region in read_annotations(path))
    except CaseError as error:
        assert path.name in str(error)


POINTS = st.lists(st.lists(st.integers(0, 6) | st.floats(), min_size=2, max_size=2), max_size=7)
JUNK = st.recursive(
    st.none() | st.integers() | st.sampled_from(["Feature", "Polygon", "GeometryCollection"]) | POINTS,
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["type", "geometry", "name", "names"]), inner),
    max_leaves=6,
)


@settings(max_examples=150)
@given(st.lists(POINTS, max_size=3) | JUNK, st.sampled_from(["Polygon", "MultiPolygon"]), st.none() | JUNK)
def test_fuzzed_geojson(tmp_path_factory, coordinates, kind, classification):
    path = tmp_path_factory.getbasetemp() / "fuzz.geojson"
    check_read_or_refused(write_geojson(path, [feature(coordinates, kind=kind, classification=classification)]))


@settings(max_examples=150)
@given(st.integers(0, len(ASAP)), st.integers(0, 12), st.text('<>&"/=,-e019 XY', max_size=5))
def test_fuzzed_asap(tmp_path_factory, start, length, text):
    path = tmp_path_factory.getbasetemp() / "fuzz.xml"
    path.write_text(ASAP[:start] + text + ASAP[start + length :])
    check_read_or_refused(path)


def test_a_tangle_is_refused_rather_than_mended(tmp_path):
    points = np.random.default_rng(0).uniform(0, 2000, (5000, 2)).tolist()
    with pytest.raises(CaseError, match="crosses itself"):
        read_annotations(write_geojson(tmp_path / "a.geojson", [feature([points])]))

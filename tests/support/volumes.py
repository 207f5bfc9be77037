"""Generated CT: a phantom, and writers of DICOM series, NIfTI and NRRD.

Arrays are [slices, rows, columns]. An affine takes (column, row, slice, 1) to LPS millimetres.
"""

from pathlib import Path

import imagecodecs
import nibabel
import nrrd
import numpy as np
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from pydicom.encaps import encapsulate

from outlens.items.base import CutOptions
from outlens.items.cutting import open_cut
from outlens.items.preprocessing import Preprocessing
from outlens.readers.discover import discover

AXIAL = np.array([[2.0, 0, 0, -60], [0, 2.0, 0, -75], [0, 0, 5.0, -200], [0, 0, 0, 1]])
CT = Preprocessing(size=64, channels=1, window=(50, 350), modality="CT")


def phantom(slices=6, rows=64, columns=64, *, seed=0):
    """An axial abdomen in Hounsfield units, feet to head: fat, muscle, a liver on the patient's right, a spine."""
    rng = np.random.default_rng(seed)
    y, x = np.meshgrid(np.linspace(-1, 1, rows), np.linspace(-1, 1, columns), indexing="ij")
    size = rng.uniform(0.92, 1.05)
    values = np.full((slices, rows, columns), -1000.0)
    for plane, liver in zip(values, np.linspace(0.26, 0.34, slices), strict=True):
        for level, left, back, width, height in (
            (-90, 0, 0, 0.85, 0.68),
            (40, 0, 0, 0.75, 0.58),
            (110, -0.3, -0.08, liver, liver),
            (500, 0, 0.38, 0.11, 0.11),
        ):
            plane[((x / size - left) / width) ** 2 + ((y / size - back) / height) ** 2 < 1] = level
    return np.rint(values + rng.normal(0, 6, values.shape)).astype(np.int16)


def reorient(values, affine, order=(0, 1, 2), flips=()):
    """The same scan stored another way: the array's axes are flipped, then transposed."""
    affine = affine.copy()
    for axis in flips:
        affine[:, 3] += affine[:, 2 - axis] * (values.shape[axis] - 1)
        affine[:, 2 - axis] *= -1
    return np.flip(values, flips).transpose(order), affine[:, [2 - order[2], 2 - order[1], 2 - order[0], 3]]


def tilted(affine, degrees):
    """With a gantry tilt: the planes lean, and their origins still follow the table."""
    affine = affine.copy()
    affine[:3, 1] = np.linalg.norm(affine[:3, 1]) * np.array(
        [0, np.cos(np.radians(degrees)), np.sin(np.radians(degrees))]
    )
    return affine


def write_nifti(path, values, affine=AXIAL):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    nibabel.Nifti1Image(values.T, np.diag([-1.0, -1, 1, 1]) @ affine).to_filename(path)
    return Path(path)


def write_nrrd(path, values, affine=AXIAL, **fields):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    space = {"space": "left-posterior-superior", "space directions": affine[:3, :3].T, "space origin": affine[:3, 3]}
    nrrd.write(str(path), values.T, {**space, **fields})
    return Path(path)


def slice_datasets(values, affine=AXIAL, *, patient="P1", series=None, steps=None, **tags):
    """A CT image for each plane. `steps` places them in units of the affine's slices; a tag set to None is left out."""
    series = series or uid.generate_uid()
    spacing = np.linalg.norm(affine[:3, :2], axis=0)
    datasets = []
    for index, plane in enumerate(values):
        instance = uid.generate_uid()
        position = affine @ [0, 0, index if steps is None else steps[index], 1]
        attributes = {
            "SOPClassUID": uid.CTImageStorage,
            "SOPInstanceUID": instance,
            "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
            "Modality": "CT",
            "PatientID": patient,
            "PatientName": "Phantom^Generated",
            "PatientBirthDate": "",
            "PatientSex": "",
            "StudyInstanceUID": uid.generate_uid(entropy_srcs=["study", patient]),
            "StudyDate": "20200101",
            "StudyTime": "120000",
            "StudyID": "1",
            "AccessionNumber": "",
            "ReferringPhysicianName": "",
            "SeriesInstanceUID": series,
            "SeriesNumber": 1,
            "FrameOfReferenceUID": uid.generate_uid(entropy_srcs=["frame", patient]),
            "PositionReferenceIndicator": "",
            "AcquisitionNumber": 1,
            "InstanceNumber": index + 1,
            "ImagePositionPatient": position[:3].round(6).tolist(),
            "ImageOrientationPatient": (affine[:3, :2] / spacing).T.ravel().round(8).tolist(),
            "PixelSpacing": spacing[::-1].round(6).tolist(),
            "SliceThickness": round(float(np.linalg.norm(affine[:3, 2])), 6),
            "SamplesPerPixel": 1,
            "PhotometricInterpretation": "MONOCHROME2",
            "Rows": plane.shape[0],
            "Columns": plane.shape[1],
            "BitsAllocated": 16,
            "BitsStored": 16,
            "HighBit": 15,
            "PixelRepresentation": 1,
            "RescaleSlope": 1,
            "RescaleIntercept": -1024,
            **tags,
        }
        stored = (plane.astype(float) - (attributes["RescaleIntercept"] or 0)) / (attributes["RescaleSlope"] or 1)
        dataset = item(**attributes, PixelData=np.rint(stored).astype("<i2").tobytes())
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        dataset.file_meta.MediaStorageSOPClassUID = uid.CTImageStorage
        dataset.file_meta.MediaStorageSOPInstanceUID = instance
        datasets.append(dataset)
    return datasets


def item(**attributes):
    dataset = Dataset()
    dataset.update({keyword: value for keyword, value in attributes.items() if value is not None})
    return dataset


def compress(dataset, syntax, encode, keep=None):
    frame = bytes(encode(dataset.pixel_array.view(np.uint16)))[:keep]
    dataset.PixelData = encapsulate([frame])
    dataset["PixelData"].is_undefined_length = True
    dataset["PixelData"].VR = "OB"
    dataset.file_meta.TransferSyntaxUID = syntax


def lossless_jpeg(values):
    return imagecodecs.jpeg8_encode(values, lossless=True, bitspersample=16)


def write_datasets(folder, datasets, name="IM{:04}.dcm"):
    Path(folder).mkdir(parents=True, exist_ok=True)
    files = [Path(folder, name.format(index)) for index in range(len(datasets))]
    for dataset, file in zip(datasets, files, strict=True):
        dataset.save_as(file, enforce_file_format=True)
    return files


def write_series(folder, values, affine=AXIAL, *, name="IM{:04}.dcm", **options):
    """Write `slice_datasets(values, affine, **options)`, and return the files."""
    return write_datasets(folder, slice_datasets(values, affine, **options), name)


def write_segmentation(path, sources, labels, names, kind="BINARY"):
    """A DICOM SEG of a volume of labels 1, 2, ... on the source data sets."""
    import highdicom
    from pydicom.sr.codedict import codes

    segments = [
        highdicom.seg.SegmentDescription(number, name, codes.SCT.Organ, codes.SCT.Liver, "MANUAL")
        for number, name in enumerate(names, 1)
    ]
    new = uid.generate_uid
    maker = ("maker", "model", "1", "1")
    highdicom.seg.Segmentation(sources, labels, kind, segments, new(), 2, new(), 1, *maker).save_as(path)
    return Path(path)


def write_structures(path, source, outlines):
    """An RTSTRUCT on the series of a source data set, from {name: [points in millimetres, ...]}."""
    frame = source.FrameOfReferenceUID
    study = item(RTReferencedSeriesSequence=[item(SeriesInstanceUID=source.SeriesInstanceUID)])
    dataset = item(
        SOPClassUID=uid.RTStructureSetStorage,
        SOPInstanceUID=uid.generate_uid(),
        Modality="RTSTRUCT",
        ReferencedFrameOfReferenceSequence=[item(FrameOfReferenceUID=frame, RTReferencedStudySequence=[study])],
        StructureSetROISequence=[
            item(ROINumber=number, ROIName=name, ReferencedFrameOfReferenceUID=frame)
            for number, name in enumerate(outlines, 1)
        ],
        ROIContourSequence=[
            item(
                ReferencedROINumber=number,
                ContourSequence=[
                    item(ContourGeometricType="CLOSED_PLANAR", ContourData=np.ravel(points).round(3).tolist())
                    for points in region
                ],
            )
            for number, region in enumerate(outlines.values(), 1)
        ],
        RTROIObservationsSequence=[item(ReferencedROINumber=number + 1) for number in range(len(outlines))],
    )
    dataset.save_as(path, implicit_vr=True, little_endian=True, enforce_file_format=True)
    return Path(path)


def found(*inputs, **options):
    """What is discovered under inputs that are not zips."""
    with discover(inputs, **options) as discovery:
        return discovery


def values_of(case):
    return np.stack(list(case.planes()))


def cut_of(path, preprocessing=CT, **options):
    """The cut of the one scan at a path."""
    (case,) = found(path, masks=options.get("masks")).cases
    return open_cut(case, preprocessing, CutOptions(**options))


def pixels_of(cut):
    return np.stack([item.pixels for item in cut.items()])

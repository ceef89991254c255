"""The coding of the targets in format versions 2 and 3."""

import numpy as np

from .._input.targets import Coding, Counts, Labels, Responses
from .._record import Fields, Record
from .._types import Array


def write_coding(coding: Coding) -> Fields:
    """Return the fields that store a coding of labels, responses or counts."""
    if isinstance(coding, Labels):
        return {"classes": coding.classes, "multilabel": coding.multilabel}
    return {"shift": coding.shift, "flat": coding.flat, "counts": isinstance(coding, Counts)}


def read_coding(record: Record, task: str) -> Coding:
    """Return the stored coding: labels for classification, and otherwise responses or counts."""
    if task == "classification":
        return Labels(read_classes(record, "classes"), record.value("multilabel", bool))
    kind = Counts if "counts" in record and record.value("counts", bool) else Responses
    return kind(record.array("shift", None), record.value("flat", bool))


def read_classes(record: Record, name: str) -> Array:
    """Return the classes in the field `name`, which must be sorted, distinct and not empty."""
    classes = record.any_array(name)
    record.require(len(classes) and np.array_equal(np.unique(classes), classes), name)
    return classes

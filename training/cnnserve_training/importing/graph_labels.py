"""The labels that a foreign graph carries, in its nodes or its metadata."""

import onnx
from onnx import helper

from cnnserve.errors import UsageError
from cnnserve_training.importing.labels import labels_in_literal

_METADATA_KEYS = ("names", "labels", "classes", "class_names", "id2label")
_LABEL_ATTRIBUTES = ("classlabels_strings", "classlabels_int64s", "classlabels_ints", "classes_strings")


def labels_in_graph(model: onnx.ModelProto) -> list[str] | None:
    return _in_metadata(model) or _in_nodes(model.graph)


def _in_metadata(model: onnx.ModelProto) -> list[str] | None:
    for entry in model.metadata_props:
        if entry.key.lower() in _METADATA_KEYS:
            try:
                return labels_in_literal(entry.value, entry.key)
            except UsageError:  # no standard governs these keys, so this one may mean something else
                continue
    return None


def _in_nodes(graph: onnx.GraphProto) -> list[str] | None:
    """Those of the last ZipMap, LabelEncoder or classifier."""
    for node in reversed(graph.node):
        if node.domain != "ai.onnx.ml":
            continue
        values = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        labels = next((values[name] for name in _LABEL_ATTRIBUTES if values.get(name)), None)
        if "keys_int64s" in values and "values_strings" in values:
            labels = [label for _, label in sorted(zip(values["keys_int64s"], values["values_strings"], strict=False))]
        if labels:
            return [each.decode(errors="replace") if isinstance(each, bytes) else str(each) for each in labels]
    return None

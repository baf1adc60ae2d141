"""The manifest: all that the runtime needs to know about a model. docs/format.md describes it."""

import json
import math
import types
from dataclasses import MISSING, asdict, dataclass, field, fields, is_dataclass
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from ..postprocess.pose import JOINTS
from ..postprocess.tracking import TrackSettings
from .errors import InputError, ModelError

FORMAT_VERSION = 1
MAX_TOP_K = 3840  # TensorRT's limit for TopK
MAX_INPUT_SIDE = 4096
MAX_BATCH = 64
_MAX_SHARE = 2  # a mean or std above this was surely meant in pixel values

Task = Literal["ctdet", "multi_pose", "ddd", "siamcar", "siamban"]
Target = Literal["tensorrt", "cpu"]
Precision = Literal["fp32", "fp16", "int8"]
Decode = Literal["host", "graph"]
Record = TypeVar("Record")

_HEAD_CHANNELS = {"reg": 2, "hps": 2 * JOINTS, "hm_hp": JOINTS, "hp_offset": 2, "dep": 1, "dim": 3, "rot": 8}
HEADS = ("hm", "wh", *_HEAD_CHANNELS)


@dataclass(frozen=True)
class Preprocessing:
    """The network sees `(pixel / 255 - mean) / std`, in `color_order`. Frames, mean and std are always BGR."""

    size_wh: tuple[int, int]
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    color_order: Literal["bgr", "rgb"] = "bgr"

    def __post_init__(self) -> None:
        if len(self.size_wh) != 2 or not all(0 < side <= MAX_INPUT_SIDE for side in self.size_wh):
            raise InputError(f"The input size {self.size_wh} must be a width and a height of 1 to {MAX_INPUT_SIDE}.")
        if len(self.mean) != 3 or not all(abs(value) <= _MAX_SHARE for value in self.mean):
            raise InputError(f"The mean {self.mean} must be three numbers on a scale of 0 to 1, not to 255.")
        if len(self.std) != 3 or not all(0 < value <= _MAX_SHARE for value in self.std):
            raise InputError(f"The std {self.std} must be three positive numbers on a scale of 0 to 1, not to 255.")

    @classmethod
    def raw_pixels(cls, side: int) -> "Preprocessing":
        """BGR from 0 to 255, which is what the trackers take."""
        return cls((side, side), (0.0, 0.0, 0.0), (1 / 255, 1 / 255, 1 / 255))

    def __str__(self) -> str:
        mean, std = (", ".join(f"{value:.4g}" for value in values) for values in (self.mean, self.std))
        return f"{self.size_wh[0]}x{self.size_wh[1]} {self.color_order.upper()}, mean (B,G,R) {mean}, std {std}"


COCO_PREPROCESSING = Preprocessing((512, 512), (0.408, 0.447, 0.470), (0.289, 0.274, 0.278))


@dataclass(frozen=True)
class DetectorSpec:
    heads: dict[str, int]  # channels, by name
    labels: tuple[str, ...]
    stride: int = 4
    decode: Decode = "host"
    top_k: int = 100
    batch: int = 1
    flip_test: bool = False

    def __post_init__(self) -> None:
        task = detection_task(self.heads)
        if len(self.labels) != self.heads["hm"]:
            raise InputError(f"The model has {self.heads['hm']} classes, but {len(self.labels)} labels were given.")
        if not 1 <= self.top_k <= MAX_TOP_K:
            raise InputError(f"Top K is {self.top_k}, but must be 1 to {MAX_TOP_K}, which is TensorRT's limit.")
        if not 1 <= self.batch <= MAX_BATCH:
            raise InputError(f"The batch size is {self.batch}, but must be 1 to {MAX_BATCH}.")
        if self.stride < 1:
            raise InputError(f"The stride is {self.stride}, but must be at least 1.")
        if self.flip_test and (self.decode != "host" or task == "ddd"):
            raise InputError("The flip test is for boxes and pose, with the host decode.")


@dataclass(frozen=True)
class TrackerSpec:
    settings: TrackSettings
    stride: int


@dataclass(frozen=True)
class TensorSpec:
    shape: tuple[int, ...]
    dtype: Literal["uint8", "int32", "float16", "float32"]


@dataclass(frozen=True)
class GraphSpec:
    file: str
    inputs: dict[str, TensorSpec]
    outputs: dict[str, TensorSpec]


@dataclass(frozen=True)
class Errors:
    """How far results lie from the reference's, or how far they may."""

    maps: float = 0.0  # as a share of the head's largest value
    scores: float = 0.0
    boxes: float = 0.0  # in pixels of the network's input

    def within(self, limit: "Errors") -> bool:
        return self.maps <= limit.maps and self.scores <= limit.scores and self.boxes <= limit.boxes

    def worst(self, other: "Errors") -> "Errors":
        return Errors(max(self.maps, other.maps), max(self.scores, other.scores), max(self.boxes, other.boxes))

    def __str__(self) -> str:
        return f"maps {self.maps:.2g}, scores {self.scores:.2g}, boxes {self.boxes:.2g} px"


FP32_TOLERANCE = Errors(maps=1e-3, scores=1e-3, boxes=0.05)


@dataclass(frozen=True)
class Manifest:
    task: Task
    architecture: str
    preprocessing: Preprocessing
    detector: DetectorSpec | None = None
    tracker: TrackerSpec | None = None
    target: Target = "tensorrt"
    precision: Precision = "fp32"
    reference: str = "PyTorch"  # what gave the stored outputs
    tolerance: Errors = FP32_TOLERANCE
    graphs: dict[str, GraphSpec] = field(default_factory=dict)  # by role
    files: dict[str, str] = field(default_factory=dict)  # SHA-256, by name

    def __post_init__(self) -> None:
        tracks = self.task in ("siamcar", "siamban")
        if (self.tracker is not None, self.detector is None) != (tracks, tracks):
            raise InputError(f"The task {self.task} needs the entry '{'tracker' if tracks else 'detector'}' alone.")
        for name in self.files:
            if name.startswith(".") or any(mark in name for mark in "/\\:"):
                raise InputError(f"The file name {name!r} points outside the folder.")

    @property
    def roles(self) -> tuple[str, ...]:
        return ("detector",) if self.detector else ("template", "search")

    @property
    def map_wh(self) -> tuple[int, int]:
        """The size of a detector's output maps."""
        assert self.detector
        width, height = self.preprocessing.size_wh
        return width // self.detector.stride, height // self.detector.stride

    def _require_fitting_graphs(self) -> None:
        """An edited size or stride would otherwise give wrong boxes without a word."""
        graph, (width, height), spec = self.graphs[self.roles[-1]], self.preprocessing.size_wh, self.detector
        expected = {"image": (spec.batch if spec else 1, height, width, 3)}
        if spec and spec.decode == "host":
            expected |= {name: (spec.batch, channels, *self.map_wh[::-1]) for name, channels in spec.heads.items()}
        for name, shape in expected.items():
            if (tensor := (graph.inputs | graph.outputs).get(name)) is None or tensor.shape != shape:
                raise InputError(f"its size, stride, batch or heads do not agree with the graph's '{name}'")

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, **asdict(self)}, indent=1, ensure_ascii=False) + "\n"

    @classmethod
    def from_json(cls, text: str, where: object) -> "Manifest":
        try:
            entries = json.loads(text)
            version = entries.pop("format_version", None) if isinstance(entries, dict) else None
            if isinstance(version, int) and version > FORMAT_VERSION:
                raise ModelError(f"{where} has format version {version}, which needs a newer anchorless.")
            if version != FORMAT_VERSION:
                raise InputError("it has no valid format_version")
            manifest = from_plain(cls, entries)
            if set(manifest.graphs) != set(manifest.roles):
                raise InputError(f"it must list the graphs {', '.join(manifest.roles)}")
            for graph in manifest.graphs.values():
                if graph.file not in manifest.files:
                    raise InputError(f"the graph {graph.file!r} is not among the folder's files")
            manifest._require_fitting_graphs()
        except ValueError as error:
            raise ModelError(f"{where} is damaged: {str(error).rstrip('.')}. Export the model again.") from None
        return manifest


def detection_task(heads: dict[str, int]) -> Task:
    """The task that these heads serve. Raises if they serve none."""
    task: Task = "multi_pose" if {"hps", "hm_hp", "hp_offset"} & set(heads) else "ctdet"
    task = "ddd" if {"dep", "dim", "rot"} & set(heads) else task
    for name in ("hm", "wh", *{"ctdet": (), "multi_pose": ("hps",), "ddd": ("dep", "dim", "rot")}[task]):
        if name not in heads:
            raise InputError(f"The head '{name}' is missing; found: {', '.join(heads) or 'none'}.")
    for name, channels in heads.items():
        if name not in HEADS:
            raise InputError(f"The head '{name}' is unknown. CenterNet's are: {', '.join(HEADS)}.")
        allowed = {2, 2 * heads["hm"]} if name == "wh" else {_HEAD_CHANNELS.get(name, channels)}
        if channels not in allowed:
            expected = " or ".join(map(str, sorted(allowed)))
            raise InputError(f"The head '{name}' has {channels} channels; expected {expected}.")
    return task


def from_plain(kind: type[Record], value: Any, where: str = "") -> Record:
    """Build the dataclass `kind` from parsed JSON, checking every entry against its annotation."""
    return _typed(kind, value, where)


def _typed(kind: Any, value: Any, where: str) -> Any:
    origin, options = get_origin(kind), get_args(kind)
    if origin in (Union, types.UnionType):
        return None if value is None else _typed(options[0], value, where)
    if isinstance(kind, type) and is_dataclass(kind) and isinstance(value, dict):
        hints, prefix = get_type_hints(kind), f"{where}." if where else ""
        if unknown := sorted(set(value) - set(hints)):
            raise InputError(f"the entry '{prefix}{unknown[0]}' is unknown; expected one of {', '.join(hints)}")
        for entry in fields(kind):
            if entry.name not in value and entry.default is MISSING and entry.default_factory is MISSING:
                raise InputError(f"the entry '{prefix}{entry.name}' is missing")
        return kind(**{name: _typed(hints[name], item, prefix + name) for name, item in value.items()})
    if origin is dict and isinstance(value, dict):
        return {name: _typed(options[1], item, f"{where}.{name}") for name, item in value.items()}
    if origin is tuple and isinstance(value, list | tuple) and (options[-1] is ... or len(options) == len(value)):
        return tuple(_typed(options[0], item, where) for item in value)
    if origin is Literal and value in options:
        return value
    if kind is float and isinstance(value, int | float) and math.isfinite(value):
        return float(value)
    if kind is not float and type(value) is kind:
        return value
    expected = " or ".join(map(repr, options)) if origin is Literal else kind if origin else kind.__name__
    raise InputError(f"the entry '{where}' is {value!r}; expected {expected}")

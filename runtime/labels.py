"""Class names: the known data sets', and a user's own list."""

import re
from pathlib import Path

from .errors import InputError
from .files import read_json, read_lines

COCO = (
    *("person", "bicycle", "car", "motorcycle", "airplane", "bus", "train", "truck", "boat", "traffic light"),
    *("fire hydrant", "stop sign", "parking meter", "bench", "bird", "cat", "dog", "horse", "sheep", "cow"),
    *("elephant", "bear", "zebra", "giraffe", "backpack", "umbrella", "handbag", "tie", "suitcase", "frisbee"),
    *("skis", "snowboard", "sports ball", "kite", "baseball bat", "baseball glove", "skateboard", "surfboard"),
    *("tennis racket", "bottle", "wine glass", "cup", "fork", "knife", "spoon", "bowl", "banana", "apple"),
    *("sandwich", "orange", "broccoli", "carrot", "hot dog", "pizza", "donut", "cake", "chair", "couch"),
    *("potted plant", "bed", "dining table", "toilet", "tv", "laptop", "mouse", "remote", "keyboard", "cell phone"),
    *("microwave", "oven", "toaster", "sink", "refrigerator", "book", "clock", "vase", "scissors", "teddy bear"),
    *("hair drier", "toothbrush"),
)
COCO_CATEGORY_IDS = tuple(i for i in range(1, 91) if i not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83))
VOC = (
    *("aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow", "diningtable", "dog"),
    *("horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train", "tvmonitor"),
)
KITTI = ("Pedestrian", "Car", "Cyclist")


def known_labels(task: str, classes: int) -> tuple[str, ...]:
    """The names of the published data set with this task and class count, or else the classes' numbers."""
    known = {("ctdet", 80): COCO, ("ctdet", 20): VOC, ("multi_pose", 1): ("person",), ("ddd", 3): KITTI}
    return known.get((task, classes), tuple(map(str, range(classes))))


def category_ids(labels: tuple[str, ...]) -> tuple[int, ...]:
    """COCO's sparse ids for COCO's classes. Any other model's classes keep their own numbers."""
    return {COCO: COCO_CATEGORY_IDS, ("person",): (1,)}.get(labels, tuple(range(len(labels))))


def _without_numbering(lines: list[str]) -> list[str]:
    """`0,cat` and `1: dog`, if the numbers count up the whole list."""
    parts = [re.fullmatch(r"(\d+) *[,;:\t]\s*(.+)", line) for line in lines]
    numbers = [int(part[1]) if part else None for part in parts]
    counted = len(lines) > 1 and any(numbers == list(range(start, start + len(lines))) for start in (0, 1))
    return [part[2] for part in parts if part] if counted else lines


def read_labels(path: Path, classes: int | None = None) -> tuple[str, ...]:
    """One name per line, all on one line between commas or tabs, or a JSON list."""
    if path.suffix.lower() == ".json":
        names = read_json(path)
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise InputError(f"{path} must hold a JSON list of class names.")
    else:
        names = _without_numbering([name for _, line in read_lines(path) if (name := line.rstrip(",;\t "))])
        if len(names) == 1 and classes != 1:
            names = [name.strip() for name in re.split(r"[,\t]", names[0]) if name.strip()]
    if classes is not None and len(names) != classes:
        raise InputError(f"{path} lists {len(names)} labels, but the model has {classes} classes.")
    return tuple(names)

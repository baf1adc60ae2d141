"""Changes of colour and geometry that detectors' and trackers' examples share."""

import cv2
import numpy as np
from numpy.random import Generator

_GREY = np.array([0.114, 0.587, 0.299])


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def jitter_colors(image: np.ndarray, rng: Generator, strength: float = 0.4) -> np.ndarray:
    """Brightness, contrast, saturation and white balance, as one affine map of the colours."""
    brightness, contrast, saturation = 1 + rng.uniform(-strength, strength, 3)
    mix = (saturation * np.eye(3) + (1 - saturation) * _GREY) * contrast
    offset = np.full((3, 1), (1 - contrast) * float(_GREY @ cv2.mean(image)[:3]))
    balance = 1 + rng.uniform(-strength, strength, (3, 1)) / 5
    return cv2.transform(image, np.hstack([mix, offset]) * brightness * balance)


def placement(source_xy: np.ndarray, target_xy: np.ndarray, scale_xy: np.ndarray, degrees: float = 0.0) -> np.ndarray:
    """The 2x3 map that scales, then turns, and takes one point to another. A negative scale mirrors."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    linear = np.array([[cos, -sin], [sin, cos]]) * scale_xy
    return np.column_stack([linear, target_xy - linear @ source_xy])


def warp_boxes(xyxy: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """The boxes around the ellipses inside the boxes: turning the corners themselves would overstate an object."""
    centres = (xyxy[..., :2] + xyxy[..., 2:]) / 2 @ matrix[:, :2].T + matrix[:, 2]
    halves = np.sqrt(np.square((xyxy[..., 2:] - xyxy[..., :2]) / 2) @ np.square(matrix[:, :2]).T)
    return np.concatenate([centres - halves, centres + halves], axis=-1)

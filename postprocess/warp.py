"""CenterNet's resize of a frame into the network's input, and the way back."""

from dataclasses import dataclass

import cv2
import numpy as np


@dataclass(frozen=True)
class Warp:
    """Takes the frame point p to `scale * p + shift`. There is no half-pixel term, as in training."""

    scale: float = 1.0
    shift: tuple[float, float] = (0.0, 0.0)

    @classmethod
    def centred(cls, frame_wh: tuple[int, int], input_wh: tuple[int, int], *, fit_width: bool = False) -> "Warp":
        """Fit the whole frame. The 3D task fits the width instead, because its depths were learnt at that scale."""
        (frame_w, frame_h), (input_w, input_h) = frame_wh, input_wh
        scale = input_w / frame_w if fit_width else min(input_w / frame_w, input_h / frame_h)
        return cls(scale, ((input_w - scale * frame_w) / 2, (input_h - scale * frame_h) / 2))

    def apply(self, frame: np.ndarray, out: np.ndarray) -> None:
        """Write the warped BGR or BGRx frame into the contiguous BGR image `out`, padded with black."""
        matrix = np.array([[self.scale, 0, self.shift[0]], [0, self.scale, self.shift[1]]])
        size = out.shape[1], out.shape[0]
        if frame.shape[2] == 3:
            cv2.warpAffine(frame, matrix, size, dst=out)
        else:
            cv2.cvtColor(cv2.warpAffine(frame, matrix, size), cv2.COLOR_BGRA2BGR, dst=out)

    def from_grid(self, points: np.ndarray, stride: int) -> np.ndarray:
        """Frame pixels of (..., 2) points given in cells of the output map."""
        return ((points * stride - self.shift) / self.scale).astype(np.float32)

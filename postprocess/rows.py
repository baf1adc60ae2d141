"""A frame's raw outputs as rows: each peak with the heads' values at it. Both decodes meet here."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from .peaks import Peaks, find_peaks, logit_floor, peaks_above, require_numbers

# Each heatmap, with the heads that are read at its peaks.
HEADS_AT_PEAKS = {"hm": ("wh", "reg", "hps", "dep", "dim", "rot"), "hm_hp": ("hp_offset",)}
JOINT_THRESHOLD = 0.1


class Rows(NamedTuple):
    peaks: Peaks
    heads: dict[str, np.ndarray]  # (peaks, channels)
    map_width: int

    def centres(self, offset_head: str) -> np.ndarray:
        """Sub-cell positions. A network trained without the offset head means the cell's middle."""
        return self.peaks.xy(self.map_width) + self.heads.get(offset_head, 0.5)


def index_name(heatmap: str) -> str:
    """The graph decode's output that holds `class * cells + cell` for each peak of `heatmap`."""
    return f"{heatmap}_index"


def read_rows(
    outputs: Mapping[str, np.ndarray], heatmap: str, map_wh: tuple[int, int], top_k: int, threshold: float
) -> Rows:
    """Rows from one frame's outputs, be they dense maps or the graph decode's. They share no memory with them.

    `hm` gives its best K peaks over all classes, best first. `hm_hp` gives the best K of each joint, by joint.
    """
    if index_name(heatmap) not in outputs:
        dense = outputs[heatmap]
        peaks = find_peaks(dense, top_k, threshold) if heatmap == "hm" else _best_of_each(dense, top_k, threshold)
        return rows_at(outputs, heatmap, peaks)
    require_numbers(outputs[heatmap])
    kept = np.flatnonzero(outputs[heatmap] > logit_floor(threshold))
    class_ids, cells = np.divmod(outputs[index_name(heatmap)][kept].astype(np.int64), map_wh[0] * map_wh[1])
    heads = {name: outputs[name][kept] for name in HEADS_AT_PEAKS[heatmap] if name in outputs}
    return Rows(Peaks(class_ids, cells, outputs[heatmap][kept]), heads, map_wh[0])


def rows_at(maps: Mapping[str, np.ndarray], heatmap: str, peaks: Peaks) -> Rows:
    heads = {
        name: maps[name].reshape(len(maps[name]), -1).take(peaks.cells, axis=1).T
        for name in HEADS_AT_PEAKS[heatmap]
        if name in maps
    }
    return Rows(peaks, heads, maps[heatmap].shape[2])


def _best_of_each(heatmap: np.ndarray, top_k: int, threshold: float) -> Peaks:
    require_numbers(heatmap.max(keepdims=True))
    peaks = peaks_above(heatmap, logit_floor(threshold))
    if len(peaks.cells) == 0 or np.bincount(peaks.class_ids).max() <= top_k:
        return peaks
    peaks = peaks.take(np.lexsort((-peaks.logits, peaks.class_ids)))
    rank = np.arange(len(peaks.cells)) - np.searchsorted(peaks.class_ids, peaks.class_ids)
    return peaks.take(rank < top_k)

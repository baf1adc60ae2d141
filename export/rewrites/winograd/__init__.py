"""Wide 3x3 convolutions with fewer multiplications (Lavin and Gray, "Fast Algorithms for CNNs", 2016).

For a 3x3 kernel g, a tile of m x m outputs, and the (m + 2) x (m + 2) inputs d that the tile reads,

    tile = A (G g G' * B d B') A'

where ' transposes, * multiplies cell by cell, and A, G and B are small constant matrices. Summed over the input
channels, the cell-by-cell product is one matrix product for each of the (m + 2)^2 cells. The weights G g G' are made
once, and are (m + 2)^2 / 9 times as large as g. No CPU runtime does this by itself. It works alike for the
2x2 kernels that transposed convolutions become.

`tiles` has the matrices and the geometry, and `floats` and `integers` each write one form of a layer.
"""

from .floats import keep_channels_last, undo_winograd, winograd_in_search_graph, winograd_within_budget
from .integers import winograd_for_integers

__all__ = [
    "keep_channels_last",
    "undo_winograd",
    "winograd_for_integers",
    "winograd_in_search_graph",
    "winograd_within_budget",
]

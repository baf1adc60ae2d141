"""Small, named transforms of an ONNX graph that leave its results unchanged."""

from collections.abc import Callable

from ...runtime.manifest import Target
from ..graph import Graph
from .correlation import correlation_as_products
from .deform import deform_as_sampling
from .norms import fold_batch_norms
from .upsampling import deconv_as_conv

# What each target gets. `tensorrt` leaves standard operators only, so it also runs everywhere else.
TARGET_REWRITES: dict[Target, tuple[Callable[[Graph], None], ...]] = {
    "tensorrt": (fold_batch_norms, deform_as_sampling, correlation_as_products),
    "cpu": (fold_batch_norms, deconv_as_conv),
}

"""What TensorRT-RTX makes of the reference networks in FP16 for 1280x720 frames stays as lean as it is."""

import kernels
import pytest

from anchorless.export.framing import for_frame
from anchorless.export.precision.fp16 import Fp16Converter
from anchorless.export.probes import make_probes
from anchorless.export.pytorch.network import NetworkOptions, prepare_network
from anchorless.export.pytorch.to_onnx import to_onnx
from anchorless.export.rewrites.opset import as_written
from anchorless.export.rewrites.plan import deployment_graphs

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("name", "most_megabytes", "most_kernels"), [("ctdet_res_18", 86, 43), ("ctdet_dla_34", 484, 116)]
)
def test_the_activations_moved(reference_checkpoint, name, most_megabytes, most_kernels):
    network, manifest = prepare_network(reference_checkpoint(name), NetworkOptions(decode="graph"))
    manifest = for_frame(manifest, (1280, 720))
    graph = deployment_graphs(to_onnx(network, manifest), manifest)["detector"]
    feed = {"image": make_probes(manifest)[0]["image"][None]}
    found = kernels.fused_kernels(as_written(Fp16Converter(graph, [feed]).convert(())).to_bytes())
    assert kernels.megabytes(found) <= most_megabytes and len(found) <= most_kernels, kernels.describe(found)
    # A kernel that read two deformable layers' samples would compute one of them several times over.
    assert all(sum(dims[1] == 9 * 64 for dims, _ in kernel.read if len(dims) == 4) <= 1 for kernel in found)

"""A PyTorch network as a plain ONNX graph."""

import copy
import sys
from typing import Any

import torch
from onnxscript import opset19
from torch import Tensor, nn

from ..models.dcn import DCN
from ..postprocess.tracking import TEMPLATE_SIDE
from ..runtime.errors import ModelError, first_line
from ..runtime.manifest import Manifest
from .graph import OPSET, Graph, simplified
from .quiet import quiet


@torch.library.custom_op("anchorless::deform_conv", mutates_args=())
def _deform_conv(x: Tensor, weight: Tensor, offset: Tensor, bias: Tensor, mask: Tensor) -> Tensor:
    raise NotImplementedError("This operator is only ever traced.")


@_deform_conv.register_fake
def _(x: Tensor, weight: Tensor, offset: Tensor, bias: Tensor, mask: Tensor) -> Tensor:
    return x.new_empty(x.shape[0], weight.shape[0], *x.shape[2:])


def _translate_deform_conv(x: Any, weight: Any, offset: Any, bias: Any, mask: Any) -> Any:
    return opset19.DeformConv(x, weight, offset, bias, mask, kernel_shape=(3, 3), pads=(1, 1, 1, 1))


def _translate_torchvision(x: Any, weight: Any, offset: Any, mask: Any, bias: Any, *geometry: Any) -> Any:
    *sizes, group, offset_group, use_mask = geometry
    return opset19.DeformConv(
        *(x, weight, offset, bias, mask if use_mask else None),
        strides=sizes[0:2],
        pads=sizes[2:4] * 2,
        dilations=sizes[4:6],
        group=group,
        offset_group=offset_group,
    )


class _TracedSampling(nn.Module):
    def forward(self, *inputs: Tensor) -> Tensor:
        return _deform_conv(*inputs)


class _Ordered(nn.Module):
    """Gives the heads as a tuple, in the order in which the exporter will name them."""

    def __init__(self, network: nn.Module, names: list[str]) -> None:
        super().__init__()
        self.network, self.names = network, names

    def forward(self, *images: Tensor) -> tuple[Tensor, ...]:
        outputs = self.network(*images)
        return tuple(outputs[name] for name in self.names)


def to_onnx(network: nn.Module, manifest: Manifest) -> Graph:
    (width, height), spec = manifest.preprocessing.size_wh, manifest.detector
    if spec:
        inputs = {"input": torch.zeros(spec.batch * (2 if spec.flip_test else 1), 3, height, width)}
    else:
        inputs = {
            "template": torch.zeros(1, 3, TEMPLATE_SIDE, TEMPLATE_SIDE),
            "search": torch.zeros(1, 3, height, width),
        }
    names = list(spec.heads) if spec else ["cls", "loc", "cen"][: 3 if manifest.task == "siamcar" else 2]

    # The copy shares the weights, and only its modules are swapped.
    network = copy.deepcopy(network, {id(tensor): tensor for tensor in network.parameters()})
    for module in network.modules():
        if isinstance(module, DCN):
            module.sampling = _TracedSampling()
    translations: dict[Any, Any] = {torch.ops.anchorless.deform_conv.default: _translate_deform_conv}
    if "torchvision" in sys.modules:
        translations[torch.ops.torchvision.deform_conv2d.default] = _translate_torchvision
    try:
        with quiet():
            program = torch.onnx.export(
                _Ordered(network, names).eval(),
                tuple(inputs.values()),
                input_names=list(inputs),
                output_names=names,
                opset_version=OPSET,
                custom_translation_table=translations,
                dynamo=True,
                optimize=False,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise ModelError(f"PyTorch cannot export {manifest.architecture} to ONNX: {first_line(cause)}") from error
    assert program is not None
    if program.model.opset_imports[""] != OPSET:
        raise ModelError(f"This PyTorch cannot export {manifest.architecture} with opset {OPSET}. Upgrade it.")
    return simplified(program.model)

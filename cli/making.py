"""The commands that make models: export, convert, wrap, build, package and train."""

from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from .shared import Decode, Folder, OutFolder, Precision, Settings, Size, Target, parse_list, parse_size

For = Annotated[Target, typer.Option("--for", help="tensorrt also runs everywhere else; cpu is faster on a CPU.")]
Decoding = Annotated[Decode, typer.Option(help="Where a detector's peaks are found. graph is faster.")]
Labels = Annotated[Path | None, typer.Option(metavar="FILE", help="Class names, one per line.")]
Calibration = Annotated[
    Path | None, typer.Option(metavar="SOURCE", help="Images or a video: INT8 is fitted on them, and drift measured.")
]
KeepFloat = Annotated[
    list[str] | None, typer.Option(metavar="LAYER", help="Leave matching layers, such as 'layer1.*', unconverted.")
]
Verify = Annotated[bool, typer.Option(help="Refuse a result that differs from its reference.")]


class ServerBackend(str, Enum):
    onnxruntime = "onnxruntime"
    tensorrt = "tensorrt"
    python = "python"


class Radius(str, Enum):
    exact = "exact"
    upstream = "upstream"


def export(
    checkpoint: Annotated[Path, typer.Argument(help="A CenterNet, SiamCAR, SiamBAN or NanoTrack v3 checkpoint.")],
    output: OutFolder,
    size: Size = None,
    mean: Annotated[str | None, typer.Option(metavar="B,G,R", help="On a scale of 0 to 1.")] = None,
    std: Annotated[str | None, typer.Option(metavar="B,G,R", help="On a scale of 0 to 1.")] = None,
    labels: Labels = None,
    target: For = Target.tensorrt,
    decode: Decoding = Decode.host,
    network: Annotated[
        str | None, typer.Option(metavar="MODULE:FACTORY", help="A function or class that builds your own network.")
    ] = None,
    top_k: Annotated[int, typer.Option(help="The most boxes per frame.")] = 100,
    batch: Annotated[int, typer.Option(help="Frames per run, such as one for each camera.")] = 1,
    flip_test: Annotated[bool, typer.Option("--flip-test", help="Average with the mirrored frame.")] = False,
    settings: Settings = None,
    precision: Annotated[Precision, typer.Option(help="A Jetson should run fp16.")] = Precision.fp32,
    calibration: Calibration = None,
    keep_float: KeepFloat = None,
    verify: Verify = True,
) -> None:
    """Turn a checkpoint into a model folder, checked against PyTorch.

    Example: anchorless export ctdet_coco_dla_2x.pth -o model --decode graph --precision fp16
    """
    from ..export import export

    export(
        checkpoint,
        output,
        network=network,
        size_wh=parse_size(size),
        mean=None if mean is None else parse_list(mean, "--mean", "B,G,R"),
        std=None if std is None else parse_list(std, "--std", "B,G,R"),
        labels=labels,
        target=target.value,
        decode=decode.value,
        top_k=top_k,
        batch=batch,
        flip_test=flip_test,
        settings=settings,
        precision=precision.value,
        calibration=calibration,
        keep_float=keep_float or (),
        verify=verify,
    )
    print(f"Wrote {output}")


def convert(
    model: Folder,
    output: OutFolder,
    precision: Annotated[Precision, typer.Option(metavar="fp16|int8", help="The precision to convert to.")],
    calibration: Calibration = None,
    keep_float: KeepFloat = None,
    verify: Verify = True,
) -> None:
    """Lower an FP32 model's precision, with no PyTorch.

    Example: anchorless convert model -o model-int8 --precision int8 --calibration frames
    """
    from ..export import convert

    convert(model, output, precision.value, calibration=calibration, keep_float=keep_float or (), verify=verify)
    print(f"Wrote {output}")


def wrap(
    files: Annotated[list[Path], typer.Argument(metavar="FILE.onnx...", help="A detector, or NanoTrack's two files.")],
    output: OutFolder,
    preset: Annotated[str | None, typer.Option(metavar="NAME", help="nanotrack")] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The outputs' roles and conventions, as JSON.")
    ] = None,
    size: Size = None,
    labels: Labels = None,
    target: For = Target.tensorrt,
    decode: Decoding = Decode.host,
) -> None:
    """Make a model folder from existing ONNX files, with no PyTorch.

    Example: anchorless wrap backbone.onnx head.onnx -o model --preset nanotrack
    """
    from ..export import wrap

    size_wh = parse_size(size)
    wrap(
        files,
        output,
        preset=preset,
        config=config,
        size_wh=size_wh,
        labels=labels,
        target=target.value,
        decode=decode.value,
    )
    print(f"Wrote {output}")


def build(
    model: Folder,
    target: Annotated[
        str | None, typer.Option(metavar="smNN", help="Build for this architecture with TensorRT-RTX, with no GPU.")
    ] = None,
    workspace: Annotated[int, typer.Option(min=1, metavar="MB", help="The builder's scratch memory.")] = 1024,
    force: Annotated[bool, typer.Option("--force", help="Build even if a fitting engine is cached.")] = False,
) -> None:
    """Build TensorRT engines on this GPU, and verify them.

    Example: anchorless build model
    """
    import shlex

    from ..runtime.backends.tensorrt import build_engines
    from ..runtime.folder import ModelFolder

    folder = ModelFolder.open(model)
    build_engines(folder, target, workspace, force)
    if folder.manifest.precision == "fp32":
        command = shlex.join(["anchorless", "convert", str(model), "-o", f"{model}-fp16", "--precision", "fp16"])
        print(f"This model is FP32. A Jetson should run FP16: {command}")


def package(
    model: Folder,
    triton: Annotated[Path, typer.Option(metavar="REPOSITORY", help="The model repository to write into.")],
    name: Annotated[str | None, typer.Option(help="The served name. The default is the folder's.")] = None,
    backend: Annotated[ServerBackend, typer.Option(help="The server's backend.")] = ServerBackend.onnxruntime,
    replace: Annotated[bool, typer.Option("--replace", help="Replace an earlier package of this name.")] = False,
) -> None:
    """Write a model repository for Triton Inference Server.

    Example: anchorless package model --triton repository
    """
    from ..export import package

    for home in package(model, triton, name=name, backend=backend.value, replace=replace):
        print(f"Wrote {home}")


def train(
    architecture: Annotated[
        str, typer.Argument(metavar="ARCH", help="Such as mobile, res_18, dla_34, siamcar_mobile.")
    ],
    datasets: Annotated[list[Path], typer.Argument(metavar="DATASET...", help="COCO, VOC or YOLO sets, or sequences.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="CHECKPOINT", help="The checkpoint to write.")],
    epochs: int = 30,
    batch: int = 8,
    lr: Annotated[float, typer.Option(help="AdamW's peak learning rate.")] = 1e-3,
    seed: int = 0,
    init: Annotated[Path | None, typer.Option(metavar="CHECKPOINT", help="Fine-tune this checkpoint.")] = None,
    imagenet: Annotated[bool, typer.Option(help="Without --init, download ImageNet weights to start from.")] = True,
    half: Annotated[bool, typer.Option("--half", help="Store the weights in FP16, at half the size.")] = False,
    size: Annotated[str, typer.Option(metavar="WxH", help="A detector's input size.")] = "320x256",
    merge_classes: Annotated[str | None, typer.Option(metavar="NAME", help="Learn all classes as this one.")] = None,
    radius: Annotated[Radius, typer.Option(help="The heatmap's radius; upstream's is wider.")] = Radius.exact,
    pairs: Annotated[int, typer.Option(help="A tracker's pairs per epoch.")] = 2000,
    positive_margin: Annotated[float, typer.Option(help="SiamCAR's; the paper's is 0.")] = 0.3,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")] = "auto",
    workers: Annotated[int, typer.Option(min=0, help="Processes that prepare examples. A GPU needs several.")] = 0,
) -> None:
    """Train or fine-tune a detector or a tracker. After a kill, the same command resumes.

    Example: anchorless train res_18 BCCD -o cells.pth --epochs 20
    """
    from ..training.loop import train
    from ..training.options import TrainOptions

    size_wh = parse_size(size)
    assert size_wh
    options = TrainOptions(
        epochs, batch, lr, seed, init, imagenet, half, size_wh, merge_classes, radius.value, pairs, positive_margin
    )
    train(architecture, datasets, output, options, device, workers)
    print(f"Wrote {output}")

"""The commands that inspect and measure: info, verify, eval, bench and compare."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..runtime.files import refuse_overwrite, write_json
from .shared import Backend, Folder, Json, Model, Plot, Settings, Size, Threshold, model_files, parse_size, print_table

if TYPE_CHECKING:
    import numpy as np

Clip = Annotated[str | None, typer.Option(help="A video or images to time on. The default is a rendered 720p clip.")]
FrameSize = Annotated[str | None, typer.Option(metavar="WxH", help="Resize the frames to this first.")]


def _frames(source: str | None = None, size: str | None = None) -> "list[np.ndarray]":
    from ..benchmarks.reports import read_clip
    from ..demo.scene import street_clip

    return read_clip(source, parse_size(size)) if source else street_clip(parse_size(size) or (1280, 720))


def info(
    model: Annotated[str | None, typer.Argument(help="A model folder, a checkpoint or an address.")] = None,
) -> None:
    """Show a model, or the backends that this machine has and why the others are missing.

    Example: anchorless info model
    """
    from ..runtime.describe import describe_backends, describe_model

    print_table(["", ""], (describe_model(model) if model else describe_backends()).items())


def verify(
    model: Folder,
    backend: Backend = "auto",
    report: Annotated[
        Path | None, typer.Option(metavar="OUT", help="Write the hardware, versions, parity and latency as JSON.")
    ] = None,
) -> None:
    """Replay the stored PyTorch outputs on this machine.

    Example: anchorless verify model --report report.json
    """
    from ..benchmarks.reports import failure_report, verification_report
    from ..runtime.errors import BackendError, MismatchError
    from ..runtime.parity import require_parity
    from ..runtime.verification import open_for_verifying, verify

    refuse_overwrite([report], model_files(model))
    try:
        loaded = open_for_verifying(model, backend)
    except (BackendError, MismatchError) as error:
        if report:
            write_json(report, failure_report(error))
        raise
    with loaded:
        parity, reference = verify(model, loaded), loaded.manifest.reference
        if report:
            write_json(report, verification_report(loaded, parity, _frames()))
    require_parity(parity, f"On {loaded.backend}, the model", reference)
    print(f"On {loaded.backend}, the model matches {reference}: {parity.errors} (allowed: {parity.tolerance}).")


def evaluate(
    models: Annotated[list[str], typer.Argument(metavar="MODEL...", help="Model folders, checkpoints or addresses.")],
    dataset: Annotated[Path, typer.Argument(help="A COCO, VOC or YOLO set; or OTB, VOT or GOT-10k sequences.")],
    split: Annotated[str | None, typer.Option(help="The default is test, or else val.")] = None,
    json: Json = None,
    plot: Plot = None,
    results: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Write the files that COCO, OTB and GOT-10k accept.")
    ] = None,
    settings: Settings = None,
    backend: Annotated[str, typer.Option(help="Any backend; or emulated, which rounds FP16 as a GPU does.")] = "auto",
) -> None:
    """Score one or several models on labelled data.

    Example: anchorless eval cells.pth model model-int8 BCCD --json scores.json
    """
    from ..benchmarks.accuracy import dataset_files, evaluate, write_results
    from ..benchmarks.plots import plot_curves, require_plottable

    require_plottable(plot)
    refuse_overwrite([json, plot, results], [*model_files(*models), *dataset_files(dataset, [json, plot])])
    evaluations = evaluate(models, dataset, backend, split, settings)
    names = list(dict.fromkeys(name for entry in evaluations for name in entry.scores.metrics))
    rows = (
        [
            e.model,
            e.backend,
            e.precision,
            *(f"{e.scores.metrics[n]:.4f}" if n in e.scores.metrics else "" for n in names),
        ]
        for e in evaluations
    )
    print_table(["Model", "Backend", "Precision", *names], rows)
    if json:
        write_json(json, [entry.record() for entry in evaluations])
    if results:
        write_results(evaluations, results)
    if plot:
        plot_curves(evaluations, plot, dataset.resolve().name)


def bench(
    model: Model,
    source: Clip = None,
    frame_size: FrameSize = None,
    seconds: Annotated[float, typer.Option(min=0, help="How long to run each mode.")] = 3,
    fps: Annotated[float, typer.Option(min=0.1, help="The camera's rate in the paced mode.")] = 30,
    threshold: Threshold = 0.3,
    json: Json = None,
    plot: Plot = None,
    backend: Backend = "auto",
) -> None:
    """Time the whole frame and each stage, flat out and paced like a camera.

    Example: anchorless bench model --source clip.mp4 --json bench.json --plot bench.png
    """
    from ..benchmarks.latency import STAGES
    from ..benchmarks.plots import plot_bench, require_plottable
    from ..benchmarks.reports import bench
    from ..runtime import load_model

    require_plottable(plot)
    refuse_overwrite([json, plot], model_files(model, source))
    with load_model(model, backend) as loaded:
        record = bench(loaded, model, _frames(source, frame_size), seconds, fps, threshold)
    modes = {"flat out": record["flat_out"], f"paced at {fps:g}": record["paced"]}
    rows = (
        [name, f"{mode['fps']:.1f}", *(f"{ms:.2f}" for ms in mode["whole_frame"].values())]
        + [f"{mode[stage]['p50']:.3f}" for stage in STAGES]
        for name, mode in modes.items()
    )
    print_table(["Mode", "FPS", "p50 ms", "p90 ms", "p99 ms", *STAGES], rows)
    extras = {
        "Pre- and postprocessing alone: {:.3f} ms": record["without_network"]["p50"],
        "Streamed: {:.1f} FPS": record["stream_fps"],
        "Energy: {:.3f} J per frame": record["flat_out"]["joules_per_frame"],
        "Cold start: {:.2f} s": record["cold_start_seconds"],
        "Peak memory: {:.0f} MB": record["peak_memory_mb"],
    }
    print("\n".join(text.format(value) for text, value in extras.items() if value is not None))
    if json:
        write_json(json, record)
    if plot:
        plot_bench(record, plot)


def compare(
    files: Annotated[list[Path], typer.Argument(metavar="CHECKPOINT", help="A checkpoint, or NanoTrack's ONNX pair.")],
    source: Annotated[Path, typer.Option(help="A video or a folder of images, to time on and to calibrate INT8.")],
    frame_size: FrameSize = None,
    size: Size = None,
    rounds: Annotated[int, typer.Option(min=1, help="How many turns each contender gets.")] = 5,
    json: Json = None,
) -> None:
    """Race our configurations against PyTorch and the stock exports, in one run.

    Example: anchorless compare ctdet_coco_dla_2x.pth --source clip.mp4
    """
    from ..benchmarks.suite import compare

    refuse_overwrite([json], [*files, *model_files(source)])
    record = compare(files, _frames(str(source), frame_size), source, rounds, parse_size(size))
    fastest = min(times["p50"] for name, times in record["whole_frame"].items() if name.startswith("anchorless"))
    rows = (
        [name, f"{t['p50']:.2f}", f"{t['p90']:.2f}", f"{t['p50'] / fastest:.2f}x"]
        for name, t in record["whole_frame"].items()
    )
    print_table(["Whole frame", "p50 ms", "p90 ms", "Over our fastest"], rows)
    if json:
        write_json(json, record)

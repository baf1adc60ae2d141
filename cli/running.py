"""The commands that run models on frames: detect, track and demo."""

import random
from pathlib import Path
from statistics import fmean, median
from typing import TYPE_CHECKING, Annotated

import typer

from .shared import Backend, Json, Model, Settings, Source, Threshold, model_files, parse_list, print_table

if TYPE_CHECKING:
    from ..postprocess import Detections
    from ..runtime import jobs, sources

Save = Annotated[Path | None, typer.Option(metavar="OUT", help="Draw the results: an image, a video or a folder.")]
Show = Annotated[bool, typer.Option("--show", help="Show a live window. Q closes it.")]


def detect(
    model: Model,
    source: Source,
    threshold: Threshold = 0.3,
    save: Save = None,
    json: Json = None,
    coco: Annotated[Path | None, typer.Option(metavar="OUT", help="Write COCO results, with any keypoints.")] = None,
    kitti: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Write a KITTI text file for each frame.")
    ] = None,
    calib: Annotated[
        str | None, typer.Option(metavar="FILE|MATRIX", help="For 3D: a KITTI calibration file, or a 3x4 matrix.")
    ] = None,
    nms: Annotated[float | None, typer.Option(metavar="IOU", help="Drop boxes that overlap a better one.")] = None,
    show: Show = False,
    backend: Backend = "auto",
) -> None:
    """Find boxes, poses or cuboids.

    Example: anchorless detect model photo.jpg --save out.jpg --json out.json
    """
    from ..runtime import Detector, open_source
    from ..runtime.camera import read_projection
    from ..runtime.jobs import Destinations, detect_source

    projection = None if calib is None else read_projection(calib)
    to = Destinations(save, show, json, coco, kitti, protected=model_files(model, calib))
    with Detector(model, threshold, backend=backend, nms=nms, projection=projection) as detector:
        if calib is None and detector.model.manifest.task == "ddd":
            typer.echo("No --calib was given, so the camera is assumed to be KITTI's.", err=True)
        with open_source(source) as frames:
            _finish(detect_source(detector, frames, to, _print_boxes if frames.count == 1 else None), frames)


def _print_boxes(_: "sources.Frame", found: "Detections") -> None:
    rows = zip(found.class_names, found.scores, found.xyxy, strict=True)
    if len(found):
        print_table(
            ["Label", "Score", "x1", "y1", "x2", "y2"],
            ([n, f"{s:.3f}", *(f"{v:.1f}" for v in box)] for n, s, box in rows),
        )


def track(
    model: Model,
    source: Source,
    box: Annotated[list[str], typer.Option(metavar="X,Y,W,H", help="A target in the first frame. Repeat it for more.")],
    save: Save = None,
    txt: Annotated[
        Path | None, typer.Option(metavar="OUT", help="Write OTB's x,y,w,h lines, a file per target.")
    ] = None,
    json: Json = None,
    settings: Settings = None,
    show: Show = False,
    backend: Backend = "auto",
) -> None:
    """Follow targets through a video.

    Example: anchorless track model clip.mp4 --box 190,130,90,70 --save out.mp4
    """
    from ..runtime import Tracker, open_source
    from ..runtime.jobs import Destinations, track_source

    boxes = [parse_list(text, "--box", "X,Y,W,H") for text in box]
    to = Destinations(save, show, json, otb=txt, protected=model_files(model))
    with Tracker(model, settings, backend=backend) as tracker, open_source(source) as frames:
        _finish(track_source(tracker, boxes, frames, to), frames)


def _finish(summary: "jobs.Summary", source: "sources.Source") -> None:
    rate = f" at {summary.frames / summary.seconds:.1f} FPS" if summary.frames > 1 else ""
    dropped = f", {source.dropped} stale frames dropped" if source.dropped else ""
    print(f"{summary.boxes} boxes in {summary.frames} frame{'s' * (summary.frames != 1)}{rate}{dropped}")
    if source.problems:
        typer.echo(f"Error: part of {source.name} could not be read; see above.", err=True)
        raise typer.Exit(1)


def demo(
    source: Annotated[
        str | None, typer.Argument(help="Your own street footage. The default is a rendered scene.")
    ] = None,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FOLDER", help="Where to write.")] = Path("out"),
    seed: Annotated[int | None, typer.Option(min=0, help="Which scene to render. The default is a new one.")] = None,
) -> None:
    """Export the embedded models, then detect vehicles and track one.

    Example: anchorless demo my_clip.mp4
    """
    from ..demo.run import run_demo

    seed = random.randrange(1000) if seed is None else seed
    result = run_demo(source, output, seed)
    print(f"{len(result.detect_seconds)} frames of {'your source' if source else f'scene {seed}'}, on {result.backend}")
    detection = f"Detector: {1 / median(result.detect_seconds):.0f} FPS, {result.found} boxes"
    if result.labelled:
        precision, recall = result.correct / max(result.found, 1), result.correct / result.labelled
        detection += f", precision {precision:.2f} and recall {recall:.2f} at IoU 0.5"
    print(detection)
    overlap = f", mean IoU {fmean(result.target_overlaps):.2f}" if result.target_overlaps else ""
    print(
        f"Tracker: {1 / median(result.track_seconds):.0f} FPS{overlap}"
        if result.track_seconds
        else "Tracker: no target"
    )
    print(f"Wrote {result.video} and {result.picture}")
    if result.problems:
        raise typer.Exit(1)


def render(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FOLDER", help="The data set to write.")],
    count: Annotated[int, typer.Option(min=1, help="How many scenes.")] = 200,
) -> None:
    """Render traffic scenes as a YOLO-format data set.

    Example: anchorless render -o scenes
    """
    from ..demo.render import render_dataset

    render_dataset(output, count)
    print(f"Wrote {output}")

"""Frames from anything that FFmpeg opens, read on past damage."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

import av
import numpy as np
from av.container import InputContainer
from av.error import FFmpegError
from av.format import Flags
from av.stream import Disposition

from ...errors import InputError
from ...support.closing import Closing
from ..frame import checked_fps
from .converting import Converter
from .packets import PacketReader, format_of
from .timeline import Timeline

# "sortdts" makes the AVI reader follow the file's index, which keeps the frames' numbers past damage.
_OPTIONS = {"fflags": "+sortdts"}
# PyAV before 19, which is all that Python 3.10 has, refuses a file whose tags are not UTF-8 unless it is told not to.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.partition(".")[0]) < 19 else {}
_TEXT_FORMATS = ("tty", "bin", "xbin", "adf", "idf")  # FFmpeg would draw a text file as a video
_MOST_LIVE_PIXELS_ON_ONE_THREAD = 1920 * 1088
_CLOCK_RESET_SECONDS = 1


@dataclass(frozen=True)
class Arrival:
    """A frame that is not yet BGR. A live source drops most frames, and need not convert those."""

    index: int
    seconds: float | None  # None if the source keeps no time
    image: Callable[[], np.ndarray]


def open_container(
    location: str | IO[bytes],
    *,
    format: str | None = None,
    timeout: float | None = None,
    options: dict[str, str] | None = None,
) -> InputContainer:
    options = _OPTIONS | (options or {})
    return av.open(location, "r", format, container_options=options, timeout=timeout, **_ANY_TAGS)


class Decoder(Closing):
    """Owns a container, and decodes its main video stream. Only one thread at a time may use it."""

    def __init__(self, container: InputContainer, name: str) -> None:
        self.container, self._name = container, name
        self.format = format_of(container)
        stream = container.streams.best("video")
        if (
            not isinstance(stream, av.VideoStream)
            or stream.codec_context is None
            or stream.disposition & Disposition.attached_pic
            or self.format in _TEXT_FORMATS
        ):
            container.close()
            raise InputError(f"{name} is neither an image nor a video.")
        self.stream = stream
        self.fps = checked_fps(float(stream.guessed_rate or 0))
        self._packets = PacketReader(container, stream, self.fps)
        self.count = self._packets.stated_count()
        self._tick = float(stream.time_base or 1)
        self._frame_ticks = max(round(1 / self.fps / self._tick), 1)
        self._converter = Converter()
        self._last_dts: int | None = None
        self._next_pts = self._clock_offset = 0

    def close(self) -> None:
        self.container.close()
        self._converter.close()

    def file_frames(self, report: Callable[[str], None]) -> Iterator[Arrival]:
        self.stream.codec_context.thread_type = "AUTO"
        timeline = Timeline(1 / self.fps, lambda damage: report(f"{self._name} {damage}"))
        broke_off = False
        try:
            for packet in self._packets.read(partial(timeline.suspect, packets_are_missing=True)):
                if packet.stream_index == self.stream.index:
                    yield from self._decode(packet, timeline)
        except FFmpegError:
            broke_off = True
        is_cut = broke_off or self._packets.ended_early()
        if is_cut:
            timeline.suspect(packets_are_missing=True)
        yield from self._decode(None, timeline)
        if timeline.index < 0:
            raise InputError(f"{self._name} has no frame that can be decoded.")
        timeline.finish()
        if is_cut:
            has_more = self.count is not None and self.count > timeline.index + 1
            of_count = f" of about {self.count}" if has_more else ""
            place = f"frame {timeline.index}{of_count}, at {timeline.seconds:.2f} s"
            report(f"{self._name} is truncated or damaged: nothing can be read after {place}.")

    def live_frames(self, report: Callable[[str], None], *, timeout: float) -> Iterator[Arrival]:
        """Raises FFmpeg's error if the connection fails, and TimeoutError if no video comes for `timeout` seconds."""
        codec = self.stream.codec_context
        is_large = codec.width * codec.height > _MOST_LIVE_PIXELS_ON_ONE_THREAD
        codec.thread_type = "AUTO" if is_large else "SLICE"  # each thread for whole frames adds a frame's delay
        timeline = Timeline(1 / self.fps, lambda damage: report(f"Since it connected, {self._name} {damage}"))
        has_begun = False  # what comes before the first keyframe cannot be decoded, and is no damage
        deadline = time.monotonic() + timeout
        for packet in self._packets.read(partial(timeline.suspect, packets_are_missing=True)):
            # At its own timeout, FFmpeg hands over the packet that it held, or calls that the end.
            _check_deadline(deadline)
            if packet.stream_index == self.stream.index:
                deadline = time.monotonic() + timeout
                has_begun = has_begun or packet.is_keyframe
                if has_begun:
                    yield from self._decode(packet, timeline)
        _check_deadline(deadline)

    def _decode(self, packet: av.Packet | None, timeline: Timeline) -> Iterator[Arrival]:
        """None asks for the frames that the decoder still holds."""
        if packet is not None and not self._admit(packet, timeline):
            return
        try:
            frames = self.stream.codec_context.decode(packet)
        except FFmpegError:
            timeline.suspect(packets_are_missing=False)
            return
        for frame in frames:
            duration = frame.duration * self._tick if frame.duration else None
            shown_at = self._time_of(frame, timeline)
            if timeline.has_passed(shown_at):
                continue
            timeline.place(shown_at, duration=duration, is_key=frame.key_frame, is_corrupt=frame.is_corrupt)
            yield Arrival(timeline.index, timeline.seconds, partial(self._converter.image, frame))

    def _admit(self, packet: av.Packet, timeline: Timeline) -> bool:
        """Tell the timeline of a packet. Returns whether it is worth decoding."""
        if self.format == "avi" or packet.pts is None:
            packet.pts = self._next_pts if packet.dts is None else packet.dts
        self._next_pts = packet.pts + self._frame_ticks
        packet.pts += self._clock_offset_for(packet)
        if not packet.is_discard:  # a trimmed video keeps the frames that its first ones build on
            timeline.expect(packet.pts * self._tick)
        if not packet.is_corrupt:
            return True
        timeline.suspect(packets_are_missing=True)
        # Elsewhere this marks a packet that the file's end cut short, whose error would take good frames along.
        return self.format == "mpegts"

    def _clock_offset_for(self, packet: av.Packet) -> int:
        """The clock starts again where two recordings were joined. The offset makes it run on."""
        if packet.dts is not None:
            if self._last_dts is not None and (self._last_dts - packet.dts) * self._tick > _CLOCK_RESET_SECONDS:
                self._clock_offset += self._last_dts - packet.dts + self._frame_ticks
            self._last_dts = packet.dts
        return self._clock_offset

    def _time_of(self, frame: av.VideoFrame, timeline: Timeline) -> float:
        next_in_line = timeline.earliest_awaited or 0.0
        if frame.pts is None:
            return next_in_line
        own = frame.pts * self._tick
        # AVI and bare streams store the order of decoding only. With B-frames, only keyframes are shown in that order.
        keeps_no_time = self.format == "avi" or self.container.format.flags & Flags.no_timestamps.value
        if keeps_no_time and self.stream.codec_context.has_b_frames:
            return max(own, next_in_line) if frame.key_frame else next_in_line
        return own


def _check_deadline(deadline: float) -> None:
    if time.monotonic() >= deadline:
        raise TimeoutError

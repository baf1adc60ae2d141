"""A container's packets, read on past damage, and what they show of it: skipped bytes, or an early end."""

from collections.abc import Callable, Iterator

import av
from av.container import InputContainer
from av.error import InvalidDataError

_PACKED_FORMATS = ("matroska", "flv", "avi")  # their packets lie end to end, and their readers skip damage unasked
_MOST_BYTES_BETWEEN_PACKETS = 256
_AVI_BYTES_PER_DROPPED_FRAME = 8
_UNKNOWN_AVI_LENGTH = 1 << 30
_TS_BLOCK_SIZES = (188, 192, 204)
_TS_STORED_PER_BYTE = 192 / 184  # a camcorder's; other files have a little less
_MOST_TS_BYTES_BETWEEN_PACKETS = 1500
_MOST_ERRORS_IN_A_ROW = 100
_DURATION_SLACK_SECONDS = 0.1
_MOST_LEAD_IN_PACKETS = 3  # of silence, with which a sound encoder starts. A stated duration may include them
_MOST_LEAD_IN_SECONDS = 0.4


def format_of(container: InputContainer) -> str:
    """FFmpeg's name, in which "mov" includes MP4, and "matroska" WebM."""
    return container.format.name.split(",")[0]


class PacketReader:
    def __init__(self, container: InputContainer, video: av.VideoStream, fps: float) -> None:
        self._container, self._video, self._fps = container, video, fps
        self._format = format_of(container)
        self._video_packets = 0
        self._last_video_dts: int | None = None
        self._last_start_byte = 0
        self._end_byte: int | None = None  # of the last packet of any stream
        self._end_seconds = 0.0
        self._longest_sound_packet_seconds = 0.0

    def stated_count(self) -> int | None:
        """Exact for MP4, and otherwise an estimate."""
        if self._format == "mov":
            return sum(not entry.is_discard for entry in self._video.index_entries) or None
        return round(self._stated_seconds() * self._fps) or None

    def read(self, on_hole: Callable[[], None]) -> Iterator[av.Packet]:
        """The packets of all streams. `on_hole` is called where some seem to be missing."""
        errors_in_a_row = 0
        while True:
            try:
                for packet in self._container.demux():
                    if packet.size:
                        errors_in_a_row = 0
                        if self._follows_a_hole(packet):
                            on_hole()
                        self._note(packet)
                        yield packet
                return
            except InvalidDataError:
                errors_in_a_row += 1
                if errors_in_a_row > _MOST_ERRORS_IN_A_ROW:
                    raise
                on_hole()

    def ended_early(self) -> bool:
        size = self._container.size or 0
        if self._format == "mov":
            # An MP4 that was written in pieces states no length, and FFmpeg stops at the first that is damaged.
            room_for_index = 4096 + 64 * self._video_packets
            has_unread_pieces = not self._video.frames and size - (self._end_byte or 0) > room_for_index
            return has_unread_pieces or self._video_packets < len(self._video.index_entries)
        if self._format == "mpegts":
            return size > 0 and all((size - self._last_start_byte) % block for block in _TS_BLOCK_SIZES)
        if self._format in _PACKED_FORMATS:
            lead_in = min(_MOST_LEAD_IN_PACKETS * self._longest_sound_packet_seconds, _MOST_LEAD_IN_SECONDS)
            slack = max(_DURATION_SLACK_SECONDS, 2 / self._fps, lead_in)
            return self._stated_seconds() - self._end_seconds > slack
        return False

    def _stated_seconds(self) -> float:
        if self._format == "avi" and self._video.frames < _UNKNOWN_AVI_LENGTH:  # its duration shrinks with the file
            return float(self._video.frames * (self._video.time_base or 0))
        return max(self._container.duration or 0, 0) / av.time_base

    def _follows_a_hole(self, packet: av.Packet) -> bool:
        """Whether more bytes lie before the packet than the format itself needs."""
        if packet.pos is None or self._end_byte is None:
            return False
        skipped, ticks = packet.pos - self._end_byte, 0
        if packet.stream_index == self._video.index and packet.dts is not None and self._last_video_dts is not None:
            ticks = packet.dts - self._last_video_dts
        if self._format == "mpegts":  # which may be padded to a steady rate, so time must be missing too
            frames = ticks * float(packet.time_base or 0) * self._fps
            return skipped > _MOST_TS_BYTES_BETWEEN_PACKETS and frames > 1.5
        if self._format == "avi":
            skipped -= _AVI_BYTES_PER_DROPPED_FRAME * ticks
        return self._format in _PACKED_FORMATS and skipped > _MOST_BYTES_BETWEEN_PACKETS

    def _note(self, packet: av.Packet) -> None:
        if packet.stream_index == self._video.index:
            self._video_packets += 1
            self._last_video_dts = packet.dts
        if packet.pos is not None:
            stored = int(packet.size * _TS_STORED_PER_BYTE) if self._format == "mpegts" else packet.size
            self._last_start_byte = packet.pos
            self._end_byte = max(self._end_byte or 0, packet.pos) + stored
        if isinstance(packet.stream, av.AudioStream) and packet.duration and packet.time_base:
            seconds = float(packet.duration * packet.time_base)
            self._longest_sound_packet_seconds = max(self._longest_sound_packet_seconds, seconds)
        start = packet.dts if packet.pts is None else packet.pts
        if start is not None and packet.time_base:
            self._end_seconds = max(self._end_seconds, float((start + (packet.duration or 0)) * packet.time_base))

"""A connection to an address, such as `rtsp://` or `http://`, through FFmpeg."""

import errno
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import IO
from urllib.parse import quote

from av.container import InputContainer
from av.error import (
    ExitError,
    FFmpegError,
    HTTPForbiddenError,
    HTTPNotFoundError,
    HTTPUnauthorizedError,
    InvalidDataError,
    ProtocolNotFoundError,
)

from ..decoding.decoder import Arrival, Decoder, open_container
from . import live
from .live import ConnectionFailed

_OPTIONS = {"analyzeduration": "1000000"}  # microseconds; frames grow stale while FFmpeg studies them
_RTSP_OPTIONS = _OPTIONS | {
    "rtsp_flags": "prefer_tcp",  # UDP loses packets whenever this machine is busy
    "allowed_media_types": "video",
}
_LASTING_CAUSES = {
    HTTPUnauthorizedError: "the user name or password is wrong or missing (401)",
    HTTPForbiddenError: "this user may not view it (403)",
    HTTPNotFoundError: "the server has nothing at this path (404)",
    ProtocolNotFoundError: "this kind of address is not supported",
}
# Of those that end, these state a duration. The others may state one even when they are live.
_PLAYLIST_FORMATS = ("rtsp", "hls", "dash")
_TIMELESS_FORMATS = ("mpjpeg", "mjpeg", "jpeg_pipe", "h264", "hevc")  # FFmpeg makes their times up


class NetworkConnection:
    def __init__(self, address: str, name: str) -> None:
        address = with_password_escaped(address)
        self._decoder = Decoder(_connect(address), name)
        self._copy: IO[bytes] | None = None
        self.is_file = self._has_an_end()
        if self.is_file and self._decoder.format == "mov" and self._decoder.stream.codec_context.format is None:
            # FFmpeg has read the index at the file's end, and this server cannot go back to the frames.
            self._decoder.close()
            self._copy = tempfile.TemporaryFile()  # noqa: SIM115 - closed with the connection
            self._decoder = Decoder(_download(address, self._copy), name)
        self.fps, self.count = self._decoder.fps, self._decoder.count

    def frames(self, report: Callable[[str], None]) -> Iterator[Arrival]:
        if self.is_file:
            yield from self._decoder.file_frames(report)
            return
        keeps_time = self._decoder.format not in _TIMELESS_FORMATS
        try:
            for arrival in self._decoder.live_frames(report, timeout=live.TIMEOUT_SECONDS):
                yield arrival if keeps_time else replace(arrival, seconds=None)
        except FFmpegError as error:
            raise _explained(error) from None
        except TimeoutError:
            raise _silence() from None

    def close(self) -> None:
        self._decoder.close()
        if self._copy:
            self._copy.close()

    def _has_an_end(self) -> bool:
        decoder, container = self._decoder, self._decoder.container
        has_duration = (container.duration or 0) > 0
        if decoder.format in _PLAYLIST_FORMATS:
            return has_duration
        if decoder.format == "mpjpeg":
            return False
        has_size = (container.size or 0) > 0
        return has_size or decoder.stream.frames > 0 or (decoder.format == "matroska" and has_duration)


def _download(address: str, file: IO[bytes]) -> InputContainer:
    try:
        with _connect(address, format="data") as raw:
            for packet in raw.demux():
                file.write(bytes(packet))
        file.seek(0)
        return open_container(file)
    except FFmpegError as error:
        raise _explained(error) from None


def _connect(address: str, *, format: str | None = None) -> InputContainer:
    options = _RTSP_OPTIONS if address.startswith("rtsp") else _OPTIONS
    started = time.monotonic()
    try:
        return open_container(address, format=format, timeout=live.TIMEOUT_SECONDS, options=options)
    except FFmpegError as error:
        timed_out = time.monotonic() - started >= live.TIMEOUT_SECONDS
        failure = _silence() if timed_out else _explained(error)
    raise failure  # outside the handler, so that it keeps no link to an error that quotes the password


def _explained(error: FFmpegError) -> ConnectionFailed:
    if cause := _LASTING_CAUSES.get(type(error)):
        return ConnectionFailed(cause, lasting=True)
    if isinstance(error, ExitError):
        return _silence()
    if isinstance(error, InvalidDataError):
        return ConnectionFailed("what it sends is not video")
    if error.errno == errno.EIO:
        return ConnectionFailed("the host's name is unknown, or the connection broke")
    return ConnectionFailed(str(error.strerror).lower())


def _silence() -> ConnectionFailed:
    return ConnectionFailed(f"it sent nothing for {live.TIMEOUT_SECONDS:g} s")


def with_password_escaped(address: str) -> str:
    """People paste passwords as they are, and FFmpeg would take a `/`, `?` or `#` in one for the end of the host."""
    parts = re.fullmatch(r"(\w+://[^:/?#\[]*:)(?!\d+[/?])(.*)(@[^@]*)", address)
    return address if parts is None else parts[1] + quote(parts[2], safe="%") + parts[3]

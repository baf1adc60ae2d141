"""Videos whose frames show their own numbers, and damage to them."""

from fractions import Fraction

import av
import cv2
import numpy as np

FPS = 25
_BITS, _BIT_SIDE = 10, 16
_RNG = np.random.default_rng(0)
_BACKGROUND = cv2.resize(_RNG.integers(0, 255, (24, 40, 3), np.uint8), (320, 96))
_NOISE = _RNG.integers(0, 255, (1024 + 16, 160, 3), np.uint8)


def numbered(number):
    """The top row of squares is the number in binary. The noise gives each frame some bytes of its own."""
    image = np.roll(_BACKGROUND, -2 * number, axis=1)[:, :160].copy()
    image[-16:] = _NOISE[number * 17 % 1024 :][:16]
    for bit in range(_BITS):
        image[:_BIT_SIDE, bit * _BIT_SIDE : (bit + 1) * _BIT_SIDE] = 255 * (number >> bit & 1)
    return image


def number_in(image):
    centres = image[_BIT_SIDE // 2, _BIT_SIDE // 2 :: _BIT_SIDE, 1]
    return sum(1 << bit for bit in range(_BITS) if centres[bit] > 127)


# Which frames of an .mpg get a stored time depends on their sizes, and so on the encoder's arithmetic.
_SAME_ON_EVERY_PROCESSOR = {"flags": "+bitexact", "dct": "int", "idct": "simple"}
_ENCODER_OPTIONS = {
    "libx264": {"sc_threshold": "0", "preset": "veryfast"},
    "mpeg4": {"sc_threshold": "0"},
    "mpeg2video": {"sc_threshold": "0"} | _SAME_ON_EVERY_PROCESSOR,
    "mjpeg": {},
}


def write_clip(path, ticks=range(300), codec="libx264", **container_options):
    """Frame n is shown at `ticks[n] / FPS` seconds. Every 30th is a keyframe."""
    with av.open(str(path), "w", container_options=container_options) as container:
        stream = container.add_stream(codec, FPS, {"g": "30"} | _ENCODER_OPTIONS[codec])
        encoder = stream.codec_context
        encoder.width, encoder.height = 160, 96
        encoder.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        encoder.thread_count = 1
        for number, tick in enumerate(ticks):
            frame = av.VideoFrame.from_ndarray(numbered(number), "bgr24")
            frame.pts, frame.time_base = tick, Fraction(1, FPS)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def zeroed(content, share):
    at = int(len(content) * share)
    return content[:at] + bytes(6000) + content[at + 6000 :]


def cut(content, share):
    return content[: int(len(content) * share)]


def shown_times(path):
    """When each frame of a video is shown, up to any damage at its end."""
    times = []
    with av.open(str(path)) as container:
        assert container.streams.video[0].codec_context.name == "h264"
        try:
            times.extend(frame.time for frame in container.decode(video=0))
        except av.InvalidDataError:
            return times
    return times

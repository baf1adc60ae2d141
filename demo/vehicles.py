"""Vehicles as flat-shaded polygons, in metres: x to the right, y forward, z up."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

_PAINTS = (
    *((235, 235, 232), (190, 188, 184), (120, 118, 115), (45, 42, 40), (45, 40, 185), (150, 80, 30)),
    *((60, 120, 40), (30, 190, 235), (30, 110, 225), (200, 175, 130), (60, 35, 110)),
)
# length, width, body height, roof height, then where the cabin starts and ends at its base and at its roof
_KINDS = (
    (4.5, 1.8, 0.90, 1.42, (0.12, 0.74), (0.27, 0.58)),  # saloon
    (4.0, 1.75, 0.92, 1.48, (0.02, 0.74), (0.13, 0.55)),  # hatchback
    (4.7, 1.9, 1.05, 1.72, (0.01, 0.72), (0.07, 0.58)),  # SUV
    (5.3, 2.0, 1.20, 2.10, (0.00, 0.86), (0.01, 0.74)),  # van
    (5.3, 1.9, 1.05, 1.75, (0.36, 0.74), (0.39, 0.61)),  # pick-up
    (10.5, 2.5, 1.45, 3.00, (0.00, 1.00), (0.005, 0.985)),  # bus
)
_KIND_SHARES = (0.32, 0.24, 0.18, 0.1, 0.08, 0.08)


class Face(NamedTuple):
    corners: np.ndarray  # (N, 3)
    normal: np.ndarray
    color: np.ndarray  # BGR


class Vehicle(NamedTuple):
    length: float
    faces: list[Face]  # in painting order


def make_vehicle(rng: Generator) -> Vehicle:
    length, width, waist, roof, base, top = _KINDS[rng.choice(len(_KINDS), p=_KIND_SHARES)]
    length, half = length * rng.uniform(0.94, 1.06), width / 2
    paint = np.clip(np.array(_PAINTS[rng.integers(len(_PAINTS))]) + rng.normal(0, 12, 3), 15, 250)
    glass = np.array([1.15, 1.05, 0.9]) * rng.uniform(30, 150)
    nose, dark = min(rng.uniform(0.25, 0.55), half / 2), np.full(3, 25.0)

    def ring(half_width: float, span: tuple[float, float], height: float, chamfer: float) -> np.ndarray:
        back, front = (np.array(span) - 0.5) * length
        right = [(half_width - chamfer, back), (half_width, back + chamfer)]
        right += [(half_width, front - chamfer), (half_width - chamfer, front)]
        return np.array([(x, y, height) for x, y in right] + [(-x, y, height) for x, y in right[::-1]])

    faces: list[Face] = []

    def add_shell(low: np.ndarray, high: np.ndarray) -> list[Face]:
        """Eight walls and a lid. Walls 1 and 5 are the sides, 3 is the front and 7 the back."""
        walls = [_face(np.array([low[i], low[i - 7], high[i - 7], high[i]]), paint) for i in range(8)]
        faces.extend([*walls, _face(high, paint)])
        return walls

    def add_decal(wall: Face, across: tuple[float, float], up: tuple[float, float], color: np.ndarray) -> None:
        a, b, c, d = wall.corners
        shares = [(across[0], up[0]), (across[1], up[0]), (across[1], up[1]), (across[0], up[1])]
        corners = [(a + (b - a) * u) * (1 - v) + (d + (c - d) * u) * v for u, v in shares]
        faces.append(Face(np.array(corners), wall.normal, color))

    body = add_shell(ring(half, (0, 1), 0.25, nose), ring(half * 0.97, (0.01, 0.98), waist, nose))
    for wall in (2, 4, 0, 6):
        add_decal(
            body[wall], (0.05, 0.95), (0.55, 0.88), np.array([235, 250, 255] if wall in (2, 4) else [30, 30, 215])
        )
    add_decal(body[3], (0.1, 0.9), (0.3, 0.75), dark)
    add_decal(body[7], (0.3, 0.7), (0.35, 0.55), np.full(3, 230.0))
    turn = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    for side in (-1, 1):
        for axle in (-0.3 * length, 0.31 * length):
            for radius, color in ((0.36, dark), (0.2, np.full(3, 170.0))):
                rim = np.column_stack(
                    [np.full(12, side * half), axle + radius * np.cos(turn), 0.36 + radius * np.sin(turn)]
                )
                faces.append(Face(rim, np.array([side, 0.0, 0.0]), color))
    cabin = add_shell(ring(half * 0.95, base, waist, 0.15), ring(half * (0.93 if roof > 2 else 0.76), top, roof, 0.12))
    panes = 7 if length > 8 else 2
    for wall, count in ((1, panes), (5, panes), (3, 1), (7, 1)):
        for pane in range(count):
            add_decal(cabin[wall], ((pane + 0.04) / count, (pane + 0.96) / count), (0.1, 0.88), glass)
    return Vehicle(length, faces)


def _face(corners: np.ndarray, color: np.ndarray) -> Face:
    normal = np.cross(corners[1] - corners[0], corners[2] - corners[0])
    return Face(corners, normal / np.linalg.norm(normal), color)

"""A road with moving traffic, seen by a fixed camera. Every vehicle's box is known exactly."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from .vehicles import Vehicle, make_vehicle

FPS = 25
_LANE = 3.5
_ROAD_LENGTH = 160.0
_GROUND_SIDE, _GROUND_PIXELS = 120.0, 1536
_MIN_VISIBLE = 0.3


class View(NamedTuple):
    """Degrees below the horizon, degrees off the road's direction, and metres to the point looked at."""

    pitch: float
    yaw: float
    distance: float


STREET_VIEW = View(pitch=33, yaw=52, distance=30)


class SceneFrame(NamedTuple):
    image: np.ndarray
    xyxy: np.ndarray
    ids: np.ndarray  # which vehicle each box belongs to


@dataclass(frozen=True)
class _Mover:
    vehicle: Vehicle
    x: float
    start: float
    speed: float  # signed, in metres per second


class Scene:
    """The same seed gives the same scene. Without a view, the camera is placed at random too."""

    def __init__(self, seed: int, size_wh: tuple[int, int] = (960, 540), view: View | None = None) -> None:
        rng = np.random.default_rng(seed)
        self.size_wh = size_wh
        pitch, yaw, distance = view or View(rng.uniform(18, 88), rng.uniform(-100, 100), rng.uniform(11, 34))
        down, turn = np.radians([pitch, yaw])
        forward = np.array([np.sin(turn) * np.cos(down), np.cos(turn) * np.cos(down), -np.sin(down)])
        right = np.array([np.cos(turn), -np.sin(turn), 0])
        self._eye = -forward * distance
        focal = 1.1 * size_wh[0]
        lens = np.array([[focal, 0, size_wh[0] / 2], [0, focal, size_wh[1] / 2], [0, 0, 1]])
        self._camera = lens @ np.array([right, np.cross(forward, right), forward])
        self._far = 2.2 * distance
        sun = np.array([*rng.uniform(-0.6, 0.6, 2), 1])
        self._sun, self._shade = sun / np.linalg.norm(sun), rng.uniform(0.5, 0.85)

        lanes = int(rng.integers(2, 6)) if view is None else 4
        self._background = self._paint_ground(lanes, rng)
        self._movers: list[_Mover] = []
        for lane in range(lanes):
            speed, y = rng.uniform(3.5, 6.5) * (1 if lane >= lanes / 2 else -1), rng.uniform(0, 10)
            while y < _ROAD_LENGTH - 14:
                vehicle = make_vehicle(rng)
                x = (lane + 0.5 - lanes / 2) * _LANE + rng.uniform(-0.3, 0.3)
                self._movers.append(_Mover(vehicle, x, y + vehicle.length / 2, speed))
                y += vehicle.length + rng.uniform(3, 22)

    def frame(self, index: int) -> SceneFrame:
        image = self._background.copy()
        owners = np.full(image.shape[:2], -1, np.int16)
        placed = []
        for number, mover in enumerate(self._movers):
            y = (mover.start + mover.speed * index / FPS) % _ROAD_LENGTH - _ROAD_LENGTH / 2
            origin, heading = np.array([mover.x, y, 0]), np.array([np.sign(mover.speed)] * 2 + [1])
            points = np.concatenate([face.corners for face in mover.vehicle.faces]) * heading + origin
            depths = (points - self._eye) @ self._camera[2]
            if depths.min() > 1 and depths.min() < self._far:
                pixels = self._project(points)
                if (pixels.max(axis=0) > -50).all() and (pixels.min(axis=0) < np.add(self.size_wh, 50)).all():
                    placed.append((np.linalg.norm(origin - self._eye), number, origin, heading, points))
        placed.sort(key=lambda entry: -entry[0])

        shadows = np.full_like(image, 255)
        for *_, points in placed:
            _fill(
                shadows,
                _hull(self._project(points - self._sun * points[:, 2:] / self._sun[2])),
                [255 * self._shade] * 3,
            )
        cv2.multiply(image, cv2.blur(shadows, (5, 5)), image, 1 / 255)
        outlines = {}
        for _, number, origin, heading, points in placed:
            self._paint_vehicle(image, self._movers[number].vehicle, origin, heading)
            outlines[number] = _hull(self._project(points))
            cv2.fillConvexPoly(owners, outlines[number].astype(np.int32), (number,))

        seen = np.bincount(owners.ravel() + 1, minlength=len(self._movers) + 1)[1:]
        ids = [number for number, outline in outlines.items() if seen[number] > _MIN_VISIBLE * cv2.contourArea(outline)]
        border = (np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * self.size_wh).astype(np.float32)
        in_view = [cv2.intersectConvexConvex(outlines[number], border)[1].reshape(-1, 2) for number in ids]
        boxes = np.array([(*outline.min(axis=0), *outline.max(axis=0)) for outline in in_view], float).reshape(-1, 4)
        return SceneFrame(cv2.GaussianBlur(image, (3, 3), 0.6), boxes, np.array(ids, int))

    def _project(self, points: np.ndarray) -> np.ndarray:
        image = (points - self._eye) @ self._camera.T
        return image[:, :2] / np.maximum(image[:, 2:], 0.1)

    def _paint_vehicle(self, image: np.ndarray, vehicle: Vehicle, origin: np.ndarray, heading: np.ndarray) -> None:
        for face in vehicle.faces:
            corners, normal = face.corners * heading + origin, face.normal * heading
            if normal @ (self._eye - corners[0]) > 0:
                light = 0.62 + 0.42 * max(normal @ self._sun, 0)
                _fill(image, self._project(corners), (face.color * light).tolist())

    def _paint_ground(self, lanes: int, rng: np.random.Generator) -> np.ndarray:
        side, per_metre = _GROUND_PIXELS, _GROUND_PIXELS / _GROUND_SIDE

        def band(start: float, end: float) -> slice:
            return slice(round(side / 2 + start * per_metre), round(side / 2 + end * per_metre))

        verge = np.array([(60, 120, 85), (95, 140, 150), (120, 122, 125)][rng.integers(3)]) + rng.normal(0, 8, 3)
        ground, edge = np.full((side, side, 3), verge.clip(0, 255), np.uint8), lanes * _LANE / 2
        for x, y, radius in zip(
            *rng.integers(side, size=(2, 500)).tolist(), rng.integers(5, 28, 500).tolist(), strict=True
        ):
            cv2.circle(ground, (x, y), radius, (verge * rng.uniform(0.6, 1.1, 3)).tolist(), -1, cv2.LINE_AA)
        ground[:, band(-edge - 2.2, edge + 2.2)] = rng.integers(140, 185)
        ground[:, band(-edge - 0.3, edge + 0.3)] = rng.integers(65, 125) + rng.integers(-4, 5, 3)
        dashes = np.arange(side) / per_metre % 8 < 3
        for line in range(lanes + 1):
            x = line * _LANE - edge
            ground[slice(None) if line in (0, lanes) else dashes, band(x - 0.08, x + 0.08)] = 220
        for cells, depth in ((24, 7), (384, 4)):
            stains = cv2.resize(rng.normal(128, depth, (cells, cells)).astype(np.uint8), (side, side))
            ground = cv2.addWeighted(ground, 1, cv2.cvtColor(stains, cv2.COLOR_GRAY2BGR), 1, -128)

        to_metres = np.array([[1 / per_metre, 0, -_GROUND_SIDE / 2], [0, 1 / per_metre, -_GROUND_SIDE / 2], [0, 0, 1]])
        homography = self._camera @ np.column_stack([np.eye(3)[:, :2], -self._eye]) @ to_metres
        return cv2.warpPerspective(ground, homography, self.size_wh, borderMode=cv2.BORDER_REFLECT)


def street_clip(size_wh: tuple[int, int], frames: int = 10) -> list[np.ndarray]:
    scene = Scene(0, size_wh, STREET_VIEW)
    return [scene.frame(index).image for index in range(frames)]


def _hull(pixels: np.ndarray) -> np.ndarray:
    return cv2.convexHull(pixels.astype(np.float32))[:, 0]


def _fill(image: np.ndarray, pixels: np.ndarray, color: list[float]) -> None:
    cv2.fillConvexPoly(image, (pixels * 16).round().astype(np.int32), color, cv2.LINE_AA, shift=4)

"""A loaded model, which several detectors or trackers can share."""

from dataclasses import dataclass
from typing import TypeVar

from .backends.runner import Runner
from .manifest import Manifest

Self = TypeVar("Self", bound="Closing")


class Closing:
    """Makes a class with a `close` method a context manager."""

    def close(self) -> None:
        raise NotImplementedError

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@dataclass(frozen=True, eq=False)
class Model(Closing):
    manifest: Manifest
    backend: str
    runners: dict[str, Runner]  # by role

    def close(self) -> None:
        for runner in self.runners.values():
            runner.close()

"""The little of the CUDA driver that the runner needs."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np


class Driver(ABC):
    """Device 0's primary context, which PyTorch and TensorRT share. Streams and device addresses are integers.

    Every call but `close` needs `with driver:`, which makes the context current in this thread and then restores
    whichever was current before, such as `pycuda.autoinit`'s.
    """

    gpu_name: str
    compute_capability: int  # 87 for an Orin
    integrated: bool  # the CPU and the GPU share their memory

    @abstractmethod
    def __enter__(self) -> None: ...

    @abstractmethod
    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def create_stream(self) -> int: ...

    @abstractmethod
    def synchronize(self, stream: int) -> None: ...

    @abstractmethod
    def destroy_stream(self, stream: int) -> None: ...

    @abstractmethod
    def create_event(self) -> Any: ...

    @abstractmethod
    def record(self, event: Any, stream: int) -> None: ...

    @abstractmethod
    def wait(self, event: Any) -> None: ...

    @abstractmethod
    def destroy_event(self, event: Any) -> None: ...

    @abstractmethod
    def allocate(self, size: int) -> int: ...

    @abstractmethod
    def free(self, address: int) -> None: ...

    @abstractmethod
    def allocate_pinned(self, size: int) -> np.ndarray:
        """Page-locked bytes that the device can also address."""

    @abstractmethod
    def mapped_address(self, pinned: np.ndarray) -> int: ...

    @abstractmethod
    def free_pinned(self, pinned: np.ndarray) -> None: ...

    @abstractmethod
    def upload(self, address: int, pinned: np.ndarray, stream: int) -> None: ...

    @abstractmethod
    def download(self, pinned: np.ndarray, address: int, stream: int) -> None: ...

    @abstractmethod
    def copy(self, target: int, source: int, size: int, stream: int) -> None: ...

    def capture(self, stream: int, enqueue: Callable[[], None]) -> Any:
        """A graph of the work that `enqueue` puts on the stream, or None if it cannot be captured."""
        return None

    def launch(self, graph: Any, stream: int) -> None:
        raise NotImplementedError

    def destroy_graph(self, graph: Any) -> None:
        raise NotImplementedError

"""Counts the arrays' bytes and objects that this process reads from stores and writes to them."""

import threading


class Traffic:
    def __init__(self) -> None:
        self.bytes_read = self.objects_read = self.bytes_written = self.objects_written = self.ranges_read = 0
        self._lock = threading.Lock()

    def read(self, size: int, objects: int = 1) -> None:
        with self._lock:
            self.bytes_read += size
            self.objects_read += objects

    def read_range(self, size: int) -> None:
        with self._lock:
            self.bytes_read += size
            self.ranges_read += 1

    def wrote(self, size: int, objects: int = 1) -> None:
        with self._lock:
            self.bytes_written += size
            self.objects_written += objects


traffic = Traffic()

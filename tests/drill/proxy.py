"""A TCP proxy on loopback that can cut its connections or swallow their bytes."""

import math
import socket
from contextlib import suppress
from enum import Flag, auto
from threading import Lock, Thread

from .process import free_port


class Direction(Flag):
    NEITHER = 0
    TO_SERVER = auto()
    TO_CLIENT = auto()
    BOTH = TO_SERVER | TO_CLIENT


def _hang_up(*ends: socket.socket) -> None:
    for end in ends:
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)


class Proxy:
    def __init__(self, upstream: int) -> None:
        self.port = free_port()
        self._upstream = upstream
        self._listener = socket.create_server(("127.0.0.1", self.port))
        self._lock = Lock()
        self._ends: set[socket.socket] = set()
        self._is_cut = False
        self._swallowed = Direction.NEITHER
        self._allowance = math.inf
        Thread(target=self._accept, daemon=True).start()

    def cut(self) -> None:
        with self._lock:
            self._is_cut = True
            _hang_up(*self._ends)

    def swallow(self, direction: Direction) -> None:
        self._swallowed = direction

    def allow(self, size: float) -> None:
        """Mends the link, and swallows all that follows about this many bytes."""
        self.mend()
        self._allowance = size

    def is_spent(self) -> bool:
        return self._allowance <= 0

    def mend(self) -> None:
        with self._lock:
            # TCP never delivers a stream with a hole in it, so these cannot go on.
            _hang_up(*self._ends)
            self._is_cut = False
            self._swallowed = Direction.NEITHER

    def _accept(self) -> None:
        while True:
            client, _ = self._listener.accept()
            Thread(target=self._splice, args=(client,), daemon=True).start()

    def _splice(self, client: socket.socket) -> None:
        with client, socket.socket() as server:
            if server.connect_ex(("127.0.0.1", self._upstream)) != 0:
                return
            with self._lock:
                if self._is_cut:
                    return
                self._ends |= {client, server}
            answers = Thread(
                target=self._copy,
                args=(server, client, Direction.TO_CLIENT),
                daemon=True,
            )
            answers.start()
            self._copy(client, server, Direction.TO_SERVER)
            answers.join()
            with self._lock:
                self._ends -= {client, server}

    def _copy(
        self, source: socket.socket, target: socket.socket, direction: Direction
    ) -> None:
        with suppress(OSError):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 18):
                if direction not in self._swallowed and not self.is_spent():
                    self._allowance -= len(data)
                    target.sendall(data)
        _hang_up(source, target)

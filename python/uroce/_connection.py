"""A connection to the daemon's socket, which carries the same requests as the command line's."""
import json
import os
import socket
import struct
from typing import Any

HEADER = struct.Struct("=II")  # The kind of request or an errno, and the length of what follows.
JSON_REQUEST = 1
PATIENCE = 60  # Seconds for one answer.


class Refused(Exception):
    """The daemon would not do it."""


class Connection:
    def __init__(self, path: os.PathLike[str]) -> None:
        self._socket = socket.socket(socket.AF_UNIX)
        try:
            self._socket.settimeout(PATIENCE)
            self._socket.connect(os.fspath(path))
        except OSError:
            self._socket.close()
            raise

    def close(self) -> None:
        self._socket.close()

    def ask(self, command: str, **fields: object) -> Any:
        """Fields that are None are left out. Raises Refused, or OSError."""
        given = {key: value for key, value in fields.items() if value is not None}
        text = json.dumps({"command": command, **given}).encode()
        self._socket.sendall(HEADER.pack(JSON_REQUEST, len(text)) + text)
        error, length = HEADER.unpack(self._read(HEADER.size))
        if error:
            raise OSError(error, os.strerror(error))
        reply = json.loads(self._read(length))
        if "error" in reply:
            raise Refused(reply["error"])
        return reply["result"]

    def _read(self, length: int) -> bytearray:
        data = bytearray()
        while len(data) < length:
            if not (part := self._socket.recv(min(length - len(data), 1 << 20))):
                raise ConnectionResetError("the daemon closed the connection")
            data += part
        return data

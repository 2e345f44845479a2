"""The live view: a page on 127.0.0.1 that shows the newest overlay."""

import json
import logging
import threading
import time
import webbrowser
from collections import deque
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import cv2

from deploy.errors import CamosegError, first_line
from deploy.outputs.overlay import draw_overlay
from deploy.result import Result
from deploy.sources.base import Frame

log = logging.getLogger("camoseg")
PAGE = Path(__file__).with_name("live_view.html")


class LiveView(ThreadingHTTPServer):
    """A sink that only keeps the newest result. Viewers' threads draw and encode it, so a slow one delays nothing."""

    def __init__(self, description: str, port: int = 0) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except (OSError, OverflowError) as error:
            raise CamosegError(f"port {port}: cannot serve the live view: {first_line(error)}") from error
        self.description = description
        self.url = f"http://127.0.0.1:{self.server_port}/"
        self.changed = threading.Condition()
        self.count = 0
        self.latest: tuple[Frame, Result] | None = None
        self.times: deque[float] = deque(maxlen=30)
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        log.info("live view at %s (Ctrl-C stops)", self.url)
        threading.Thread(target=webbrowser.open, args=(self.url,), daemon=True).start()

    def write(self, frame: Frame, result: Result) -> None:
        with self.changed:
            self.latest = frame, result
            self.count += 1
            self.times.append(time.monotonic())
            self.changed.notify_all()

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def next_picture(self, seen: int) -> tuple[bytes, dict[str, object]] | None:
        """The overlay as JPEG, and its facts, once there is one newer than number `seen`. None after a long wait."""
        with self.changed:
            if not self.changed.wait_for(lambda: self.count != seen, timeout=10) or not self.latest:
                return None
            (frame, result), span = self.latest, self.times[-1] - self.times[0]
            facts = {
                "count": self.count,
                "source": frame.source.label,
                "objects": len(result.objects),
                "fps": (len(self.times) - 1) / span if span else 0,
                "model": self.description,
            }
        return cv2.imencode(".jpg", draw_overlay(frame.image, result), [cv2.IMWRITE_JPEG_QUALITY, 85])[
            1
        ].tobytes(), facts


class _Handler(BaseHTTPRequestHandler):
    server: LiveView
    timeout = 30

    def handle(self) -> None:
        with suppress(ConnectionError):  # the viewer closed the tab
            super().handle()

    def do_GET(self) -> None:
        route, _, seen = self.path.partition("?after=")
        # A web site can point a name of its own at 127.0.0.1; it must not get the camera that way.
        if self.headers.get("Host", "").partition(":")[0] not in ("127.0.0.1", "localhost"):
            self.send_error(HTTPStatus.FORBIDDEN)
        elif route == "/":
            self._send(HTTPStatus.OK, PAGE.read_bytes(), {"Content-Type": "text/html; charset=utf-8"})
        elif route != "/frame.jpg":
            self.send_error(HTTPStatus.NOT_FOUND)
        elif picture := self.server.next_picture(int(seen) if seen.isdecimal() else 0):
            self._send(HTTPStatus.OK, picture[0], {"Content-Type": "image/jpeg", "X-Facts": json.dumps(picture[1])})
        else:
            self._send(HTTPStatus.NO_CONTENT, b"", {})

    def _send(self, status: HTTPStatus, body: bytes, headers: dict[str, str]) -> None:
        self.send_response(status)
        private = {
            "Cache-Control": "no-store",
            "Cross-Origin-Resource-Policy": "same-origin",
            "X-Frame-Options": "DENY",
        }
        for name, value in (headers | private | {"Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *arguments: object) -> None:
        pass

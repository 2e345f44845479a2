"""The camera here is a stand-in for OpenCV's: these tests prove our logic, not any driver."""

import http.client
import json
import os
import signal
import time
import webbrowser
from concurrent.futures import Future
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import cv2
import numpy as np
import pytest

from deploy.outputs.live_view import LiveView
from tests.helpers import load_json_lines, load_video, scene


@pytest.fixture
def camera(monkeypatch):
    class Camera:
        frames, released = 2000, False

        def isOpened(self):
            return self.frames > 0

        def read(self):
            time.sleep(0.01)
            self.frames -= 1
            return (True, scene()) if self.frames >= 0 else (False, None)

        def release(self):
            self.released = True

    device = Camera()
    monkeypatch.setattr(cv2, "VideoCapture", lambda index: device)
    return device


def get(url, path, **headers):
    with closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=20)) as connection:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response, response.read()


def test_a_camera_with_no_output_opens_the_live_view_until_ctrl_c(cli, camera, bright_model, monkeypatch):
    seen = Future()

    def browse(url):
        try:
            first, _ = get(url, "/frame.jpg?after=0")
            count = json.loads(first.headers["X-Facts"])["count"]
            seen.set_result((url, count, get(url, "/")[1], *get(url, f"/frame.jpg?after={count}")))
        finally:
            os.kill(os.getpid(), signal.SIGINT)

    monkeypatch.setattr(webbrowser, "open", browse)
    status, messages = cli("run", "--camera", 0, "--model", bright_model)
    url, count, page, response, jpeg = seen.result(0)
    assert status == 0
    assert url.startswith("http://127.0.0.1:")
    assert any(url in message for message in messages)
    assert b"<canvas" in page
    facts = json.loads(response.headers["X-Facts"])
    assert (facts["source"], facts["objects"], facts["count"] > count) == ("camera 0", 1, True)
    np.testing.assert_allclose(cv2.imdecode(np.frombuffer(jpeg, np.uint8), 1)[36, 48], (241, 191, 255), atol=15)
    assert camera.released
    assert list(Path().iterdir()) == []  # a camera records nothing unless asked to


def test_an_unplugged_camera_is_an_error_that_keeps_the_recording(cli, camera, bright_model):
    camera.frames = 60
    status, messages = cli("run", "--camera", 0, "--model", bright_model, "--output", "o.mp4", "--json", "o.jsonl")
    assert status == 1
    assert "error: camera 0: it gives no more frames" in messages
    times = [line["time"] for line in load_json_lines("o.jsonl")]
    assert times == sorted(set(times))
    assert len(load_video("o.mp4")) == len(times) > 0


def test_a_missing_camera_is_one_line(refused, camera):
    camera.frames = 0
    assert "camera 3: cannot open" in refused("run", "--camera", 3)


def test_the_view_answers_only_to_this_machines_own_names(monkeypatch):
    monkeypatch.setattr(webbrowser, "open", lambda url: None)
    with closing(LiveView("a model")) as view:
        assert get(view.url, "/", Host="localhost:1234")[0].status == 200
        assert get(view.url, "/frame.jpg", Host="site.example")[0].status == 403
        assert get(view.url, "/other")[0].status == 404

"""Runs and servers that go on while a test watches them."""

import http.client
import json
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit


def until(condition, seconds=60):
    """The first true value of `condition`. The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def lines_so_far(path):
    text = Path(path).read_text() if Path(path).exists() else ""
    return [json.loads(line) for line in text.split("\n")[:-1]]


@contextmanager
def background_run(*arguments, **options):
    """camoseg run in a process of its own, with its messages in log.txt. It gets SIGTERM at the end."""
    command = [sys.executable, "-m", "deploy.run", "--backend", "cpu", *map(str, arguments)]
    with Path("log.txt").open("w") as log, subprocess.Popen(command, stderr=log, **options) as process:
        try:
            yield process
            process.terminate()
            process.wait(60)
        finally:
            process.kill()


def get(url, path, **headers):
    with closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=20)) as connection:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response, response.read()

"""GStreamer pipelines, such as a Jetson's CSI camera.

Each runs in a gst-launch process, which can be killed when it hangs, and works with any build of OpenCV.
"""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from contextlib import closing, suppress
from functools import partial

import av

from deploy.errors import CamosegError
from deploy.prefetch import Prefetch
from deploy.sources.base import LiveImages, LiveSource
from deploy.sources.timeouts import within
from deploy.sources.video import upright

PROGRAM = "gst-launch-1.0"
TO_PIPE = "! videoconvert ! video/x-raw,format=I420 ! y4menc ! fdsink sync=false"


def gstreamer_source(pipeline: str, number: int, timeout: float) -> LiveSource:
    """The pipeline may hold a password, so it goes by its number."""
    label = f"GStreamer pipeline {number}"
    if not shutil.which(PROGRAM):
        raise CamosegError(f"{label}: needs {PROGRAM}; install gstreamer1.0-tools and gstreamer1.0-plugins-good")
    try:
        words = shlex.split(re.sub(r"!\s*appsink\b[^!]*$", "", pipeline))  # as it is written for OpenCV
    except ValueError as error:
        raise CamosegError(f"{label}: {error}") from None
    private = bool(re.search(r"://|pw|pass|key|token", pipeline, re.IGNORECASE))
    return LiveSource("live", label, f"gstreamer{number}", partial(_connect, words, private, timeout))


def _connect(words: list[str], private: bool, timeout: float) -> LiveImages:
    reader, writer = os.pipe()  # not standard output, where NVIDIA's elements chatter
    with tempfile.TemporaryFile() as messages:
        process = subprocess.Popen(
            [PROGRAM, "--quiet", "--no-fault", *words, *TO_PIPE.split(), f"fd={writer}"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=messages,
            pass_fds=[writer],
            start_new_session=True,  # Ctrl-C is ours to handle
        )
        os.close(writer)
        with closing(Prefetch(_decode(reader), 1)) as images:
            try:
                yield from within(images, timeout)
            except EOFError:
                pass
            finally:
                process.kill()
                process.wait()
        messages.seek(0)
        cause = re.search(r"(?:ERROR|WARNING): (.+)", messages.read(1 << 16).decode(errors="replace"))
    if cause and private:
        raise CamosegError(f"it failed; {PROGRAM} says why, in words that might hold a password")
    raise CamosegError(cause[1] if cause else "it ended")


def _decode(reader: int) -> LiveImages:
    try:
        with suppress(av.FFmpegError), av.open(f"pipe:{reader}", format="yuv4mpegpipe") as container:
            yield from map(upright, container.decode(video=0))
    finally:
        os.close(reader)
    raise EOFError

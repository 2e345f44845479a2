"""RTSP and HTTP streams, through PyAV."""

import math
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

import av

from deploy.errors import CamosegError, first_line
from deploy.sources.base import LiveImages
from deploy.sources.video import LENIENT_TAGS, upright

OPTIONS = {
    "protocol_whitelist": "rtsp,rtsps,rtp,srtp,http,https,tls,tcp,udp,crypto",  # a playlist must not reach local files
    "rtsp_flags": "prefer_tcp",  # UDP loses packets, which smears the picture
    "allowed_media_types": "video",
    "analyzeduration": "300000",  # microseconds; FFmpeg would first study the stream for five seconds
    "fpsprobesize": "0",
}
MAX_LAG = 1.0  # seconds
KEY_FRAME_WAIT = 10.0  # seconds; some streams mark none
BLOCKED = 0.005  # seconds; a packet that took this long had not arrived yet


def connect_stream(url: str, timeout: float) -> LiveImages:
    last = time.monotonic()
    try:
        with av.open(url, "r", options=OPTIONS, timeout=timeout, **LENIENT_TAGS) as container:
            if not container.streams.video:
                raise CamosegError("it holds no video")
            if url.lower().startswith("http") and container.duration:
                raise CamosegError("it is a file, not a live stream; download it first")
            stream = container.streams.video[0]
            stream.codec_context.thread_type = "SLICE"  # with a frame to each thread, each would add a frame's delay
            packets, last = container.demux(stream), time.monotonic()
            for packet in paced(packets) if container.format.name == "hls" else current(packets):
                frames = []
                if packet is None:
                    yield None
                else:
                    with suppress(av.InvalidDataError):  # the next key frame mends it
                        frames = stream.decode(packet)
                for frame in frames:
                    last = time.monotonic()
                    yield upright(frame)
                if time.monotonic() - last > timeout + 2 * KEY_FRAME_WAIT:
                    raise CamosegError("its video cannot be decoded")
    except av.FFmpegError as error:  # which holds the URL, and so stays out of tracebacks
        timed_out = time.monotonic() - last >= timeout  # each protocol has its own word for that
        raise CamosegError(f"no answer for {timeout:g} seconds" if timed_out else first_line(error)) from None
    raise CamosegError("the stream ended")


def _offset(packet: av.Packet) -> float | None:
    """Our clock less the packet's. It grows as we fall behind."""
    return None if packet.dts is None or not packet.time_base else time.monotonic() - packet.dts * packet.time_base


def current(packets: Iterable[av.Packet]) -> Iterator[av.Packet | None]:
    """From the first key frame. When decoding falls behind, what waits is skipped up to a key frame that is new."""
    least, skipping, drained = math.inf, time.monotonic(), True
    asked = time.monotonic()
    for packet in packets:
        now, offset = time.monotonic(), _offset(packet)
        if not skipping and offset is not None and offset - (least := min(least, offset)) > MAX_LAG:
            skipping, drained = now, False
        if skipping:
            drained |= now - asked > BLOCKED
            if (drained and packet.is_keyframe) or now - skipping > KEY_FRAME_WAIT:
                least, skipping = math.inf if offset is None else offset, 0
        yield None if skipping else packet
        asked = time.monotonic()


def paced(packets: Iterable[av.Packet]) -> Iterator[av.Packet]:
    """At their own rate. HLS brings seconds of video at once, of which all but the last frame would be dropped."""
    start = None
    for packet in packets:
        if (offset := _offset(packet)) is not None:
            if start is None or abs(offset - start) > 10 * MAX_LAG:  # its clock jumped
                start = offset
            time.sleep(max(start - offset, 0))
        yield packet

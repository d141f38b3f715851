"""Stand-ins for network cameras, on the loopback address."""

import base64
import itertools
import re
import socketserver
import struct
import threading
import time
from contextlib import contextmanager, suppress

import av
import numpy as np

RATE = 25
LOGIN = "admin:hunter2"


def paced_frames(count):
    began = time.monotonic()
    for number in range(count) if count else itertools.count():
        time.sleep(max(0, began + number / RATE - time.monotonic()))
        yield av.VideoFrame.from_ndarray(np.full((48, 64, 3), number % 100, np.uint8))


def broadcast(file, count=None, kind="mpegts"):
    with av.open(file, "w", kind, {"flush_packets": "1"}) as video:
        if kind == "mpjpeg":
            stream = video.add_stream("mjpeg", RATE, width=64, height=48, pix_fmt="yuvj420p")
        else:
            stream = video.add_stream("libx264", RATE, {"tune": "zerolatency"}, width=64, height=48)
        for frame in paced_frames(count):
            video.mux(stream.encode(frame))


class _Camera(socketserver.StreamRequestHandler):
    """Speaks HTTP and RTSP, and wants `LOGIN`."""

    def handle(self):
        with suppress(OSError, av.FFmpegError):
            while request := b"".join(iter(self._header_line, b"")).decode():
                if not self._answer(request):
                    return

    def _header_line(self):
        return line if (line := self.rfile.readline()).strip() else b""

    def _answer(self, request):
        method, turn = request.split()[0], re.search(r"CSeq: \d+\r\n", request)
        protocol, more, body = "RTSP/1.0" if turn else "HTTP/1.0", turn[0] if turn else "", ""
        if base64.b64encode(LOGIN.encode()).decode() not in request:
            challenge = 'WWW-Authenticate: Basic realm="camera"\r\n'
            self.wfile.write(f"{protocol} 401 Unauthorized\r\n{more}{challenge}\r\n".encode())
            return bool(turn)
        if not self.server.sessions:
            return False
        if method == "DESCRIBE":
            body = "v=0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:track\r\n"
            more += f"Content-Length: {len(body)}\r\n"
        if method == "SETUP":
            more += "Session: 1\r\nTransport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n"
        self.wfile.write(f"{protocol} 200 OK\r\n{more}\r\n{body}".encode())
        if method == "GET":
            broadcast(
                self.wfile, self.server.sessions.pop(0), "mpjpeg" if "mjpg" in request else "mpegts"
            )
        if method == "PLAY":
            self._send_rtp(self.server.sessions.pop(0))
        return method not in ("GET", "PLAY")

    def _send_rtp(self, count):
        codec, numbers = av.CodecContext.create("libx264", "w"), itertools.count()
        codec.width, codec.height, codec.pix_fmt, codec.framerate = 64, 48, "yuv420p", RATE
        codec.options = {"tune": "zerolatency"}
        for number, frame in enumerate(paced_frames(count)):
            units = re.split(b"\0?\0\0\1", b"".join(map(bytes, codec.encode(frame))))[1:]
            for at, unit in enumerate(units, 1):
                kind, tick = 96 + 128 * (at == len(units)), number * 90_000 // RATE
                packet = struct.pack(">BBHII", 128, kind, next(numbers), tick, 1) + unit
                self.wfile.write(struct.pack(">cBH", b"$", 0, len(packet)) + packet)


@contextmanager
def network_camera(*sessions):
    """Yields its host. It hangs up after each of `sessions` frames; None is for ever."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Camera) as server:
        server.sessions, server.daemon_threads = list(sessions), True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{server.server_address[1]}"
        server.shutdown()

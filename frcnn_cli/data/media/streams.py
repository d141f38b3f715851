"""Video from a camera, an address or a pipe, read on a thread of its own so as never to lag."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from frcnn_cli.console import notice
from frcnn_cli.data.media import addresses
from frcnn_cli.data.media.connections import Connection, connect
from frcnn_cli.data.media.decoding import DamagedVideoError, decode_frames
from frcnn_cli.data.media.sound import Soundtrack, TappedContainer
from frcnn_cli.data.media.video import Display, Frame, Video, facts_of
from frcnn_cli.errors import FrcnnError

RECONNECT_SECONDS = 30.0
LONGEST_WAIT = 0.5
"""A live frame that has waited longer, in seconds, gives way to a newer one."""
_MOST_WAITING = 16
_MOST_SOUND_WAITING = 4096
_PAUSES = (0.25, 4.0)
_POLL = 0.1
_LEAST_STEP = 0.001


class _Waiting(NamedTuple):
    number: int
    seconds: float
    frame: Any
    display: Display
    arrived: float


class Stream(Video):
    """Opens `source`, and reads it until `close`.

    An endless source drops the frames that nobody is ready for, unless `live` says otherwise. When
    it is lost, it is tried again for `reconnect` seconds.
    """

    def __init__(
        self,
        source: str,
        stride: int = 1,
        sound: bool = False,
        live: bool | None = None,
        reconnect: float = RECONNECT_SECONDS,
    ) -> None:
        self.name, self.stride = addresses.public_name(source), stride
        self._source, self._wants_sound, self._live, self._reconnect = (
            source,
            sound,
            live,
            reconnect,
        )
        self._waiting: deque[_Waiting] = deque()
        self._changed = threading.Condition()
        self._ended = False
        self._error: BaseException | None = None
        self._count, self._seconds, self._began = 0, 0.0, 0.0
        self._reader = threading.Thread(target=self._run, daemon=True)
        self._reader.start()
        try:
            with self._changed:
                while not (self._waiting or self._ended):
                    self._changed.wait(_POLL)
        except BaseException:
            self.stop()
            raise
        if not self._waiting:
            raise self._error or FrcnnError(f"{self.name}: it has no frame that can be read")

    def close(self) -> None:
        self.stop()
        self._reader.join(1)  # One that waits on a silent source ends with its timeout.

    def frames(self) -> Iterator[Frame]:
        while each := self._next():
            yield Frame(each.number, each.seconds, each.display(each.frame))
        if self.stopped or not self._error:
            return
        if not isinstance(self._error, FrcnnError):
            raise self._error
        self.damage = str(self._error)

    def _next(self) -> _Waiting | None:
        with self._changed:
            while not (self._waiting or self._ended or self.stopped):
                self._changed.wait(_POLL)
            stale = time.monotonic() - LONGEST_WAIT
            while self.is_live and len(self._waiting) > 1 and self._waiting[0].arrived < stale:
                self._drop()
            self._changed.notify_all()
            return self._waiting.popleft() if self._waiting and not self.stopped else None

    def _drop(self) -> None:
        self._waiting.popleft()
        self.dropped += 1

    def _put(self, each: _Waiting) -> None:
        with self._changed:
            while len(self._waiting) >= _MOST_WAITING and not self.stopped:
                if self.is_live:
                    self._drop()
                else:
                    self._changed.wait(_POLL)
            self._waiting.append(each)
            self._changed.notify_all()

    def _run(self) -> None:
        try:
            self._read_while_it_comes_back()
        except BaseException as error:
            self._error = error
        with self._changed:
            self._ended = True
            self._changed.notify_all()

    def _read_while_it_comes_back(self) -> None:
        lost, pause = 0.0, _PAUSES[0]
        while not self.stopped:
            before = self._count
            try:
                with connect(self._source) as connection:
                    self._read(connection)
            except FrcnnError as error:
                # A live source begins and ends in mid-picture, which is no damage.
                if not (self.is_endless and self._count):
                    raise
                if self._source == addresses.STDIN and not isinstance(error, DamagedVideoError):
                    raise
            if not self.is_endless or self._source == addresses.STDIN or not self._reconnect:
                return
            if self._count > before and not self.stopped:
                lost, pause = time.monotonic(), _PAUSES[0]
                notice(f"Lost {self.name}; trying again for {self._reconnect:g} seconds")
            if time.monotonic() - lost > self._reconnect:
                raise FrcnnError(
                    f"{self.name}: it did not come back in {self._reconnect:g} seconds"
                )
            self._sleep_until(time.monotonic() + pause)
            pause = min(2 * pause, _PAUSES[1])

    def _sleep_until(self, moment: float) -> None:
        while not self.stopped and (left := moment - time.monotonic()) > 0:
            time.sleep(min(left, _POLL))

    def _read(self, connection: Connection) -> None:
        import av

        container, stream, packets, is_endless = connection
        offset, opened = 0.0, time.monotonic()
        if self._count:  # The clock has gone on while it was away.
            offset = max(self._seconds + 1 / float(self.facts.rate), opened - self._began)
            notice(f"{self.name} is back")
        else:
            self.facts, self._began = facts_of(container, stream), opened
            self.is_endless, self.is_live = (
                is_endless,
                is_endless if self._live is None else self._live,
            )
            if self._wants_sound and self.facts.sound:
                most = _MOST_SOUND_WAITING if self.is_live else None
                self.soundtrack = Soundtrack(self.facts.sound, most)
        is_untimed = container.format.flags & av.format.Flags.no_timestamps.value
        tapped, display = TappedContainer(container, packets, self.soundtrack, offset), None
        for frame, seconds in decode_frames(self.name, tapped, stream):
            if self.is_live and container.format.name == "hls":  # It comes a segment at a time.
                opened = min(opened, time.monotonic() - seconds + _PAUSES[1])
                self._sleep_until(opened + seconds)
            if self.stopped:
                return
            now = time.monotonic()
            seconds = offset + (now - opened if self.is_endless and is_untimed else seconds)
            self._seconds = max(seconds, self._seconds + _LEAST_STEP if self._count else 0)
            display = display or Display(stream, frame)
            if self._count % self.stride == 0:
                self._put(_Waiting(self._count, self._seconds, frame, display, now))
            self._count += 1

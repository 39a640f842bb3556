"""Borrow a board from a labgrid coordinator for as long as a connection lasts."""

import atexit
import getpass
import os
import queue
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache
from importlib.util import find_spec
from typing import Any

from crosskern.errors import BadInput, Unreachable, suggest
from crosskern.progress import log, working
from crosskern.text import printable
from crosskern.transport.route import CONNECT_SECONDS
from crosskern.transport.wire import Deadline

_WAITING = 0  # A reservation's state.


class LabAddress(str):
    """`user@address:port`, with what else the lab knows about logging in there."""

    password = ""
    exporter = ""
    """The machine to jump through, if the board is on a network of its own."""


@contextmanager
def acquire(spec: str, patience: float = 1800) -> Iterator[LabAddress]:
    """Hold `labgrid:PLACE`, or queue for `patience` seconds for `labgrid:TAG=VALUE,...`."""
    wanted = spec.removeprefix("labgrid:").strip()
    tags = _tags(wanted)
    if not find_spec("labgrid"):
        raise BadInput("labgrid is not installed", "pip install 'crosskern[labgrid]'")
    with ExitStack() as held:
        # A connection made on a background thread is not unwound when the program ends.
        atexit.register(held.close)
        held.callback(atexit.unregister, held.close)
        lab = _Lab(held)
        # A reservation that outlived the place's release would delay the next in the queue.
        with lab.reserve(tags, patience) if tags else nullcontext(lab.find(wanted)) as place:
            lab.take(place)
        yield lab.address(place)


def _tags(wanted: str) -> dict[str, str]:
    pairs = [[word.strip() for word in part.split("=")] for part in wanted.split(",")]
    if wanted and "=" not in wanted:
        return {}
    if not all(len(pair) == 2 and all(pair) for pair in pairs):
        raise BadInput(
            f"'labgrid:{printable(wanted)}' names no place and no tags",
            "write labgrid:PLACE or labgrid:TAG=VALUE,TAG=VALUE",
        )
    return {pair[0]: pair[1] for pair in pairs}


class _Lab:
    """A session with the coordinator. labgrid's own client prints, and wants the event loop."""

    def __init__(self, held: ExitStack) -> None:
        import grpc
        from labgrid.remote.generated import labgrid_coordinator_pb2, labgrid_coordinator_pb2_grpc

        self._held = held
        self._messages = labgrid_coordinator_pb2
        self._failure = grpc.RpcError
        self._coordinator = os.environ.get("LG_COORDINATOR", "127.0.0.1")
        if not self._coordinator.rpartition(":")[2].isdigit():
            self._coordinator += ":20408"
        machine = os.environ.get("LG_HOSTNAME") or socket.gethostname()
        user = os.environ.get("LG_USERNAME") or getpass.getuser()
        # Two names, so that one job never takes another's place for one that the user holds.
        self._user, self._job = f"{machine}/{user}", f"{machine}:{os.urandom(3).hex()}/{user}"
        channel = grpc.insecure_channel(self._coordinator, [("grpc.use_local_subchannel_pool", 1)])
        self._stub = labgrid_coordinator_pb2_grpc.CoordinatorStub(held.enter_context(channel))
        self._places = {place.name: place for place in self._call("GetPlaces").places}
        self._outbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._inbox = self._stub.ClientStream(iter(self._outbox.get, None))
        held.callback(self._outbox.put, None)
        self._resources: dict[str, Any] = {}
        self._send(startup={"name": self._job, "version": "crosskern"})
        self._send(subscribe={"all_resources": True})
        self._catch_up()

    def _send(self, **message: object) -> None:
        self._outbox.put(self._messages.ClientInMessage(**message))

    def _catch_up(self) -> None:
        self._send(sync={"id": 1})
        with self._talking():
            for message in self._inbox:
                for update in message.updates:
                    if update.HasField("resource"):
                        path, kind = update.resource.path, update.resource.cls
                        name = f"{path.exporter_name}/{path.group_name}/{kind}/{path.resource_name}"
                        self._resources[name] = update.resource
                if message.HasField("sync"):
                    return

    def _call(self, method: str, **fields: object) -> Any:
        request = getattr(self._messages, f"{method}Request")(**fields)
        with self._talking():
            return getattr(self._stub, method)(request, timeout=CONNECT_SECONDS)

    @contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            yield
        except self._failure as error:
            said = printable(error.details() or "")
            if error.code().name in ("UNAVAILABLE", "DEADLINE_EXCEEDED"):
                raise Unreachable(
                    f"the connection to the labgrid coordinator at {self._coordinator} failed",
                    "set LG_COORDINATOR=HOST[:PORT]",
                    detail=said,
                ) from None
            raise Unreachable(
                f"the labgrid coordinator refused: {said}",
                "see `labgrid-client who` and `labgrid-client reservations`",
            ) from None

    def _undo_later(self, advice: str, method: str, **fields: object) -> Callable[[], None]:
        """The returned function does it sooner."""

        @cache
        def undo() -> None:
            try:
                self._call(method, **fields)
            except Unreachable as error:
                log.warning("%s; later, run: labgrid-client %s", error.message, advice)

        return self._held.callback(undo)

    def find(self, name: str) -> str:
        """By its whole name or an alias: a part of a name could be someone else's board."""
        aliases = {alias: place.name for place in self._places.values() for alias in place.aliases}
        names = aliases | {name: name for name in self._places}
        if name not in names:
            raise BadInput(
                f"labgrid has no place '{printable(name)}'", printable(suggest(name, names))
            )
        return str(names[name])

    @contextmanager
    def reserve(self, tags: dict[str, str], patience: float) -> Iterator[str]:
        shown = printable(",".join(map("=".join, tags.items())))
        offers = [{**place.tags, "name": name}.items() for name, place in self._places.items()]
        if not any(tags.items() <= offer for offer in offers):  # The queue would never move.
            known = {"=".join(tag) for offer in offers for tag in offer}
            raise BadInput(f"no labgrid place has {shown}", printable(suggest(shown, known)))
        booking = self._call("CreateReservation", filters={"main": {"filter": tags}}).reservation
        token = booking.token
        cancel = self._undo_later(f"cancel-reservation {token}", "CancelReservation", token=token)
        deadline = Deadline(patience)
        if booking.state == _WAITING:
            log.info("every labgrid place with %s is in use; waiting for one", shown)
            with working(f"waiting for {shown}"):
                while booking.state == _WAITING and not deadline.passed:
                    time.sleep(0.5)
                    booking = self._call("PollReservation", token=token).reservation
        if "main" not in booking.allocations:
            raise Unreachable(
                f"no labgrid place with {shown} came free in {patience:g} s",
                "see who holds them with `labgrid-client who`",
            )
        yield booking.allocations["main"]
        cancel()

    def _look_at(self, name: str) -> Any:
        self._places = {place.name: place for place in self._call("GetPlaces").places}
        return self._places[self.find(name)]

    def take(self, name: str) -> None:
        place = self._look_at(name)
        if self._user in (place.acquired, *place.allowed):
            return  # Acquired by hand, so it is also released by hand.
        if place.acquired:
            raise Unreachable(
                printable(f"the labgrid place {name} is in use by {place.acquired}"),
                printable(
                    f"queue for it with --at labgrid:name={name}, or, if a job of yours was "
                    f"killed while it held the place, run: labgrid-client -p {name} release"
                ),
            )
        # First, so that Ctrl-C cannot fall between. It does nothing unless this job is the holder.
        self._undo_later(f"-p {name} release", "ReleasePlace", placename=name, fromuser=self._job)
        self._call("AcquirePlace", placename=name)
        log.info("acquired the labgrid place %s", printable(name))

    def address(self, name: str) -> LabAddress:
        paths = self._look_at(name).acquired_resources
        self._catch_up()
        for resource in filter(None, map(self._resources.get, paths)):
            if resource.cls == "NetworkService":
                params = resource.params
                host = params["address"].string_value
                port = params["port"].uint_value or params["port"].int_value or 22
                host = f"[{host}]" if ":" in host else host
                address = LabAddress(f"{params['username'].string_value}@{host}:{port}")
                address.password = params["password"].string_value
                if resource.extra["proxy_required"].bool_value:
                    address.exporter = resource.extra["proxy"].string_value
                return address
        raise Unreachable(
            f"the labgrid place {printable(name)} has no SSH address",
            "check that its exporter is running and has a NetworkService that the place matches",
        )

"""A loopback TCP proxy that delays, counts, cuts and falls silent: `PORT RTT_MS MBIT`.

It prints its own port, then obeys one command a line until its input ends. See ssh.proxy.
"""

import queue
import socket
import sys
import threading
import time
from contextlib import suppress


class Link:
    def __init__(self, port, rtt_ms, mbit):
        self.port = port
        self.delay = rtt_ms / 2000
        self.seconds_per_byte = 8 / (mbit * 1e6) if mbit else 0
        self.counts = {"up": 0, "down": 0}
        self.free_at = {"up": 0, "down": 0}
        self.allowance = None
        self.refusing = False
        self.watched = "both"
        self.sockets = set()
        self.lock = threading.Lock()
        self.speaking = threading.Event()
        self.speaking.set()

    def serve(self, listener):
        while True:
            spawn(self.join, listener.accept()[0])

    def join(self, near):
        if self.refusing:
            near.close()
            return
        with suppress(OSError), near, socket.create_connection(("127.0.0.1", self.port)) as far:
            self.sockets |= {near, far}
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            up = spawn(self.carry, near, far, "up")
            self.carry(far, near, "down")
            up.join()
            self.sockets -= {near, far}

    def carry(self, source, sink, direction):
        in_flight = queue.Queue(512)
        delivery = spawn(self.deliver, in_flight, sink, direction)
        with suppress(OSError):
            while data := source.recv(16384 if self.seconds_per_byte else 1 << 18):
                leaves = max(time.monotonic(), self.free_at[direction])
                self.free_at[direction] = leaves = leaves + len(data) * self.seconds_per_byte
                in_flight.put((leaves + self.delay, data))
        in_flight.put((0, b""))
        delivery.join()

    def deliver(self, in_flight, sink, direction):
        while True:
            due, data = in_flight.get()
            if (early := due - time.monotonic()) > 0:
                time.sleep(early)
            self.speaking.wait()
            if not data:
                return shut(sink, socket.SHUT_WR)
            data, last = self.admit(data, direction)
            try:
                sink.sendall(data)
            except OSError:
                shut(sink)
            if last:
                self.cut()

    def admit(self, data, direction):
        with self.lock:
            last = False
            if self.allowance is not None and self.watched in (direction, "both"):
                data = data[: self.allowance]
                self.allowance -= len(data)
                if last := not self.allowance:
                    self.allowance = None
            self.counts[direction] += len(data)
            return data, last

    def count(self):
        pass

    def cut(self):
        for end in list(self.sockets):
            shut(end)

    def cut_after(self, size, direction):
        self.allowance, self.watched = int(size), direction

    def go_silent(self):
        self.speaking.clear()

    def refuse(self):
        self.refusing = True
        self.cut()

    def restore(self):
        self.refusing = False
        self.allowance = None
        self.speaking.set()


def shut(end, how=socket.SHUT_RDWR):
    with suppress(OSError):
        end.shutdown(how)


def spawn(work, *args):
    thread = threading.Thread(target=work, args=args, daemon=True)
    thread.start()
    return thread


if __name__ == "__main__":
    link = Link(int(sys.argv[1]), float(sys.argv[2]), float(sys.argv[3]))
    listener = socket.create_server(("127.0.0.1", 0), backlog=256)
    spawn(link.serve, listener)
    print(listener.getsockname()[1], flush=True)
    for line in sys.stdin:
        command, *words = line.split()
        getattr(link, command)(*words)
        print(link.counts["up"], link.counts["down"], flush=True)

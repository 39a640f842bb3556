"""The stream of jobs, as docs/protocol.md describes it. host_src/runtime/wire.h is its twin."""

import struct
from enum import IntEnum, IntFlag

VERSION = 1
GREETING = b"crosskern-serve "

MOST_CODE_BYTES = 64 << 20
MOST_FRAME_BYTES = 1 << 20
MOST_PATH_BYTES = 4095
SECONDS_TO_PREPARE = 120  # the board allows this long to open its device, and to compile

FRAME = struct.Struct("<II")  # kind, size
DEVICE = struct.Struct("<IIIxxxxQQ256s256s")  # layout, is_gpu, units, memory, largest, name, driver
JOB = struct.Struct("<IIQQ")  # flags, poison, timeout in ms, size of code
INPUT = struct.Struct("<QQ")  # source, size
RESULT = struct.Struct("<QQ")  # nanoseconds, number of events
EVENT = struct.Struct("<IIQQQQ")  # kind, index, queued, submitted, started, ended
ERROR = struct.Struct("<IiI")  # status, step, flags
WORD = struct.Struct("<Q")

EVENT_KINDS = ("upload", "fill", "kernel", "download")


class Kind(IntEnum):
    DEVICE = 1
    JOB = 2
    RESULT = 3
    ERROR = 4
    WAITING = 5
    RUNNING = 6


class JobFlag(IntFlag):
    TIMING = 1
    GUARD = 2
    RESET = 4
    DOWNLOAD = 8


class Source(IntEnum):
    SENT = 1
    KEPT = 2
    STORED = 3
    BUILT_IN = 4


class Status(IntEnum):
    BAD_ARGUMENT = 1
    NO_DEVICE = 2
    UNSUPPORTED = 3
    BUILD_FAILED = 4
    NO_MEMORY = 5
    OVERFLOW = 6
    NOT_FINISHED = 7
    STRAY_WRITE = 8
    DEVICE_FAILED = 9
    TIMED_OUT = 100
    CRASHED = 101
    BAD_STREAM = 102
    BOARD_FAULT = 103


class ErrorFlag(IntFlag):
    FATAL = 1
    INPUTS_LOST = 2

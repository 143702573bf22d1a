"""Settings of the process that keep verdicts prompt and memory flat."""

import ctypes
import gc
import os
import sys

from gateway.core.scheduling import schedule

SWITCH_SECONDS = 50e-6  # how long another thread may keep the interpreter from the packet loop
SLICE_NANOSECONDS = 100_000  # the shortest that the kernel grants
YOUNG_OBJECTS = 700  # Python's own default. Start-up raises it, and a collection of so many more takes milliseconds.
M_MMAP_THRESHOLD, M_ARENA_MAX = -3, -8


def tune_memory() -> None:
    """Call before any thread starts. Left alone, malloc keeps an arena for each thread, and every old bundle's room."""
    libc = ctypes.CDLL(None)
    libc.mallopt(M_ARENA_MAX, 1)
    libc.mallopt(M_MMAP_THRESHOLD, 256 << 10)


def release_start_up() -> None:
    """Give back the garbage of the start."""
    gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # glibc's own
        trim(0)


def tune_latency() -> None:
    """Call from the packet loop's thread, once everything is loaded."""
    gc.freeze()  # a collection that walks the imported modules takes tens of milliseconds
    gc.set_threshold(YOUNG_OBJECTS)
    sys.setswitchinterval(SWITCH_SECONDS)
    # From Linux 6.12, a short slice lets a waking thread go ahead of a busy process instead of waiting milliseconds
    # for its turn. It earns no more CPU, needs no privilege, and older kernels ignore it.
    schedule(os.getpriority(os.PRIO_PROCESS, 0), SLICE_NANOSECONDS)

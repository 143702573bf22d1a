"""Settings of the process that keep verdicts prompt and memory flat."""

import ctypes
import gc
import mmap
import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from gateway.core.scheduling import schedule

SWITCH_SECONDS = 50e-6  # how long another thread may keep the interpreter from the packet loop
SLICE_NANOSECONDS = 100_000  # the shortest that the kernel grants
YOUNG_OBJECTS = 700  # Python's own default. Start-up raises it, and a collection of so many more takes milliseconds.
M_MMAP_THRESHOLD, M_ARENA_MAX = -3, -8
MAPPING = re.compile(r"([0-9a-f]+)-([0-9a-f]+) ")  # in smaps; see proc_pid_smaps(5)
LIBRARY = re.compile(r" r-[-x]p .*\.so[.\d]*$")  # a part of one that cannot be written


def tune_memory() -> None:
    """Call before any thread starts. Left alone, malloc keeps an arena for each thread, and every old bundle's room."""
    libc = ctypes.CDLL(None)
    libc.mallopt(M_ARENA_MAX, 1)
    libc.mallopt(M_MMAP_THRESHOLD, 256 << 10)


def release_start_up() -> None:
    """Give back what only the start has needed: its garbage, and the pages of libraries that it has run through.

    Those are unchanged copies of files, which the kernel maps again from its cache when one is used.
    """
    gc.collect()
    libc = ctypes.CDLL(None)
    with suppress(OSError), Path("/proc/self/smaps").open(errors="replace") as lines:
        start = end = 0
        for line in lines:
            if header := MAPPING.match(line):
                start, end = (int(header[1], 16), int(header[2], 16)) if LIBRARY.search(line) else (0, 0)
            elif line.startswith(("Anonymous:", "Swap:")) and int(line.split()[1]):
                start = end = 0  # the loader has written to it
            elif line.startswith("VmFlags:") and end:  # a mapping's last line
                libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), mmap.MADV_DONTNEED)
    if trim := getattr(libc, "malloc_trim", None):  # glibc's own
        trim(0)


def tune_latency() -> None:
    """Call from the packet loop's thread, once everything is loaded."""
    gc.freeze()  # a collection that walks the imported modules takes tens of milliseconds
    gc.set_threshold(YOUNG_OBJECTS)
    sys.setswitchinterval(SWITCH_SECONDS)
    # From Linux 6.12, a short slice lets a waking thread go ahead of a busy process instead of waiting milliseconds
    # for its turn. It earns no more CPU, needs no privilege, and older kernels ignore it.
    schedule(os.getpriority(os.PRIO_PROCESS, 0), SLICE_NANOSECONDS)

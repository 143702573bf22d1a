# mypy: allow-untyped-decorators, allow-subclassing-any, no-warn-return-any
# mypy: disable-error-code="valid-type, attr-defined, has-type"
"""Arrays of records for the compiled stages."""

import mmap
from contextlib import suppress

import cython


@cython.cclass
class Memory:
    """Owns zeroed, page-aligned arrays. A page costs nothing until it is written."""

    def __cinit__(self) -> None:
        self.blocks: list[mmap.mmap] = []

    @cython.cfunc
    def zeroed(self, count: cython.Py_ssize_t, size: cython.Py_ssize_t) -> cython.p_void:
        block: mmap.mmap = mmap.mmap(-1, count * size, flags=mmap.MAP_PRIVATE)
        with suppress(OSError):  # a huge page is resident whole, and most tables stay nearly empty
            block.madvise(mmap.MADV_NOHUGEPAGE)
        self.blocks.append(block)
        view: cython.uchar[::1] = block
        return cython.address(view[0])

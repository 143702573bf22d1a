from gateway.core.records cimport prefetch


cdef class Memory:
    cdef list blocks
    cdef void *zeroed(self, Py_ssize_t count, Py_ssize_t size)


cdef inline void fetch(const void *record, int size) noexcept:
    """Start loading a record into the cache."""
    cdef int at
    for at in range(0, size, 64):
        prefetch(<const char *>record + at)
    prefetch(<const char *>record + size - 1)

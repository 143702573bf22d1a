cimport cython


@cython.final
@cython.no_gc
cdef class Poll:
    cdef dict votes
    cdef double total
    cdef object leader

    @cython.locals(count=double)
    cdef void vote(self, object choice, double weight)
    cdef double share(self, object choice)
    cdef object winner(self)
    @cython.locals(count=double)
    cdef void _elect(self)

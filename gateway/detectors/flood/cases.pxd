cimport cython
from libc.stdint cimport int64_t

from gateway.core.batch cimport Batch
from gateway.detectors.flood cimport account, revision
from gateway.detectors.flood.case cimport Case
from gateway.detectors.flood.meters cimport Meters
from gateway.detectors.flood.reading cimport Reading
from gateway.detectors.flood.verdict cimport Verdict

cdef int64_t QUIET, BEAT, PAUSE, RETRYING, FOREVER
cdef double KEEPS_OPEN
cdef list NONE


@cython.final
cdef class Cases:
    cdef public double needed
    cdef readonly int64_t left_out
    cdef object _suppressions, _reasons, _order
    cdef Meters _meters
    cdef dict[object, Case] _suspects
    cdef dict[Case, list] _anchors
    cdef dict _open
    cdef list _beats
    cdef int64_t _suspects_until, _wide

    cpdef list process(self, Batch batch, list[Reading] readings, int64_t clock)
    @cython.locals(case=Case)
    cpdef list finish(self, int64_t clock)
    @cython.locals(case=Case, when=int64_t)
    cdef void _run(self, Batch batch, int end, int64_t clock, list found)
    @cython.locals(suspect=Case)
    cdef void _expire_suspects(self, int64_t clock)
    cdef void _pause(self, Case scan, int64_t clock)
    cdef void _split(self, Case scan, Case flood, object kind, int64_t clock, list found)
    cdef void _report(self, Case case, int64_t clock, list found, bint last=*)
    cdef void _rename(self, Case case, object kind)
    @cython.locals(case=Case, suspect=Case, ours=list, theirs=list)
    cdef void _add(self, Batch batch, Reading reading, list found)
    cdef void _continue(self, Batch batch, Case case, Reading reading)
    cdef bint _is_enough(self, Case case, Reading reading, list[Case] ours, list[Case] theirs)
    cdef void _begin(self, Case case, Reading reading, list ours, list theirs, list found)
    @cython.locals(beside=list[Case])
    cdef void _open_case(self, Case case, object kind, tuple reasons, int64_t clock, list found)
    @cython.locals(suspect=Case)
    cdef void _clear_scanner(self, Verdict verdict)
    cdef Case _whole_of(self, Case part, Reading reading, list[Case] scans)
    @cython.locals(other=Case)
    cdef void _merge(self, Case whole, Case part, Reading reading)
    @cython.locals(suspect=Case)
    cdef Case _drop_suspect(self, object key)
    cdef void _forget(self, Case case)
    cdef bint _expects(self, Case case, Verdict verdict)
    cdef bint _is_expected(self, Verdict verdict, object kind)


cdef bint _is_aside(list[Case] cases, Verdict verdict)
cdef bint _is_recent(list[Case] cases, Verdict verdict)
cdef bint _next_door(Case flood, Case part)
cdef tuple _key_of(Case case, object kind)

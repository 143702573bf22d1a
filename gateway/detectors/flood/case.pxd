cimport cython
from libc.stdint cimport int64_t

from gateway.core.sighting cimport Sighting
from gateway.detectors.flood.meters cimport Meter
from gateway.detectors.flood.poll cimport Poll
from gateway.detectors.flood.verdict cimport Verdict

cdef int64_t SECOND, THINNING, MOST_PARTIES, BLAME_VERDICTS, PAUSE_GAPS, LEAST_PAUSE, STRAYS


@cython.final
@cython.no_gc
cdef class Party:
    cdef public Verdict witness
    cdef public int64_t joined, since, verdicts
    cdef public bint client, blamed


@cython.final
cdef class Case:
    cdef Meter meter
    cdef Verdict opening, last
    cdef Sighting began, latest
    cdef Case sequel
    cdef Poll kinds, sources, destinations, protocols, source_ports, destination_ports
    cdef dict parties
    cdef list[Party] blamed
    cdef list[Verdict] _early
    cdef list before, sums, reported, _pending
    cdef tuple key, reasons, rest
    cdef object kind, told
    cdef int facet
    cdef int64_t verdicts, served, next_report, _strays_left, _measured
    cdef double score, peak
    cdef bint scan, expected, wide, crowd, has_news, undecided, _vouched, _going

    cdef bint will_vote(self)
    cdef double rate(self)
    cdef bint idle(self)
    cdef bint ongoing(self, int64_t clock)
    cdef void close(self)
    cdef void drop_sequel(self)
    cdef bint knows(self, Verdict verdict)
    cdef bint add(self, Verdict verdict, bint served, object kind)
    cdef void open(self, tuple key, object kind, tuple reasons, int64_t clock)
    cdef void rename(self, object kind)
    cdef void absorb(self, Case other)
    cdef void measure(self, int64_t clock, bint everything=*)
    cdef void _aim(self)
    @cython.locals(party=Party)
    cdef Party _count_party(self, object key, Verdict verdict, bint served)
    cdef bint _follows_pause(self, Verdict verdict)
    cdef bint _blame(self, object key, Party party)
    cdef bint _floods_alone(self, object key, Party party)
    @cython.locals(each=Party, devices=int64_t, theirs=int64_t)
    cdef bint _has_share(self, object key, Party party)


cdef bint _comes_after(int64_t clock, list[Case] cases)

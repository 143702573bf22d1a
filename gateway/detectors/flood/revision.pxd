from gateway.detectors.flood.case cimport Case
from gateway.detectors.flood.reading cimport Reading
from gateway.detectors.flood.verdict cimport Verdict

cdef bint explains(Case case, Reading reading)
cdef bint is_aside(Case case, Verdict verdict)
cdef bint is_same_traffic(Case case, Verdict verdict)
cdef bint becomes(Case scan, Case suspect, Reading reading)
cdef object better_kind(Case case)
cdef object as_flood(Case scan)
cdef bint _outruns(Reading reading, Case sweep)
cdef bint _is_over(Case case, Verdict verdict)
cdef bint _is_flood(Case scan)
cdef bint _is_near(Case case, Verdict verdict)
cdef bint is_bystander(Case suspect, Reading reading)
cdef bint began_with_bystander(Case suspect, Reading reading)
cdef bint _at_other_port(Case suspect, Reading reading)

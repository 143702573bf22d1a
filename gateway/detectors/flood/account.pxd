from gateway.detectors.flood cimport proof
from gateway.detectors.flood.case cimport Case
from gateway.detectors.flood.verdict cimport Verdict

cdef object finding_of(Case case, object clock)
cdef object _targets(Case case)
cdef str _subnet(Case case)
cdef bint _spoofed(Case case, Verdict witness, tuple attackers)
cdef dict _found(Case case)
cdef str _filter(Case case, dict fields)
cdef dict _suppression(Case case, dict fields)

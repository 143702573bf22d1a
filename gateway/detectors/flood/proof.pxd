from gateway.detectors.flood.case cimport Case

cdef bint is_proven(Case case)

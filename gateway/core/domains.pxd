from libc.stdint cimport int64_t

cdef int64_t KNOWN, RULE, WILDCARD, EXCEPTION, FLAGS

cdef str _unicode(str label)

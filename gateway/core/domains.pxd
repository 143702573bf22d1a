cimport cython
from libc.stdint cimport int64_t

cdef int64_t KNOWN, RULE, WILDCARD, EXCEPTION, FLAGS

@cython.locals(wanted=int64_t, flags=int64_t, index=Py_ssize_t)
cdef int64_t _flags_of(str suffix) except -1
cdef str _unicode(str label)

cdef class Selection:
    cdef double[:, ::1] statistics
    cdef float[:, ::1] context
    cdef int[::1] columns  # into the schema's FEATURES
    cdef int[::1] places  # of each in a row of the model's
    cdef int from_statistics
    cdef float[:, ::1] values
    cdef object rows

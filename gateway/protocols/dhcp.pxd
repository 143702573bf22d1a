cimport cython

from gateway.core.sighting cimport Sighting
from gateway.protocols.observations cimport DhcpMessage, End

cdef int PAD, END

@cython.locals(own=bytes, given=bytes, relay=bytes, mac=bytes, cookie=bytes, address=bytes, operation=int, size=int)
cpdef DhcpMessage read_dhcp(bytes message, Sighting at, End sender, End receiver)

@cython.locals(at=Py_ssize_t, end=Py_ssize_t, code=int)
cdef void _add_options(bytes field, dict options)

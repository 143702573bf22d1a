from gateway.inventory.observer cimport Contact
from gateway.inventory.profile cimport Profile, Service
from gateway.protocols.observations cimport FlowActivity

cdef int LASTING_MINUTES, JUDGED_MINUTES, FIRMWARE

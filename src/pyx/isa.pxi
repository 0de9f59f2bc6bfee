# The instruction sets that the kernels can run on.

cdef extern from "platform/dispatch.h":
    const char *pn_usable_isa(int rank)


def usable_isas():
    """Those of this CPU, the fastest first."""
    names = []
    while pn_usable_isa(len(names)):
        names.append(pn_usable_isa(len(names)).decode())
    return names

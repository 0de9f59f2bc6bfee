cdef extern from "platform/threads.h":
    ctypedef struct pn_thread_settings:
        int count
        int quota
        bint is_dynamic
        bint has_wait_rule

    void pn_configure_threads(pn_thread_settings settings)


def configure_threads(*, int count, int quota, bint is_dynamic, bint has_wait_rule):
    pn_configure_threads(pn_thread_settings(count, quota, is_dynamic, has_wait_rule))

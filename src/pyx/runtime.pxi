# Threads, the instruction set, and what tests watch.

def isa():
    return capi.pn_isa().decode()


def set_isa(bytes name):
    return capi.pn_set_isa(name)


def has_openmp():
    return capi.pn_has_openmp()


def set_num_threads(int count):
    capi.pn_set_num_threads(count)


def get_num_threads():
    return capi.pn_get_num_threads()


def note_fork():
    capi.pn_note_fork()


def watch_schedules(bint watch):
    """For tests: return the names of the schedules chosen while watching, and start or stop."""
    names = []
    while capi.pn_noted_schedule(len(names)):
        names.append(capi.pn_noted_schedule(len(names)).decode())
    capi.pn_watch_schedules(watch)
    return set(names)

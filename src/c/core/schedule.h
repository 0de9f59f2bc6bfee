// A schedule is one way to run a call, chosen by its shape. Tests watch which ones are chosen, so
// that moving a threshold cannot leave one untested.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

extern atomic_bool pn_schedules_are_watched;
void pn_record_schedule(const char *name);

// `name` is a string literal. Any thread may call this.
static inline void pn_note_schedule(const char *name) {
    if (atomic_load_explicit(&pn_schedules_are_watched, memory_order_relaxed))
        pn_record_schedule(name);
}

// Forgets the names noted so far, and starts or stops watching.
void pn_watch_schedules(bool watch);

// The distinct names noted, counted from 0; NULL after the last.
const char *pn_noted_schedule(int index);

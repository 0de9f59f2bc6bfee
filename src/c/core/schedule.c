#include "core/schedule.h"

#include <stddef.h>

enum { MOST_NAMES = 128 };

atomic_bool pn_schedules_are_watched;
static const char *_Atomic names[MOST_NAMES];

void pn_record_schedule(const char *name) {
    for (int i = 0; i < MOST_NAMES; i++) {
        const char *held = NULL;
        if (atomic_compare_exchange_strong(&names[i], &held, name) || held == name) return;
    }
}

void pn_watch_schedules(bool watch) {
    for (int i = 0; i < MOST_NAMES; i++) names[i] = NULL;
    pn_schedules_are_watched = watch;
}

const char *pn_noted_schedule(int index) { return index < MOST_NAMES ? names[index] : NULL; }

// What the package tells the thread layer on import.
#pragma once

#include <stdbool.h>

typedef struct {
    int count;          // of threads, or 0 for one on each core
    int quota;          // the most cores that the process may keep busy
    bool is_dynamic;    // false gives every job that can use one a team, whatever policy.h says
    bool has_wait_rule; // the user has told OpenMP how its idle threads wait
} pn_thread_settings;

void pn_configure_threads(pn_thread_settings settings);

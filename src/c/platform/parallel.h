#pragma once

#include <stdint.h>

// How many threads are worth waking for `tasks` tasks that together cost as much as reading
// `bytes` from cache. The answer depends on what the process has been doing (policy.h), so ask once
// for each job, just before it, and run it through the functions below even on one thread.
int pn_threads_for(int64_t tasks, int64_t bytes);

// `thread` is below the count given to pn_parallel_for, and indexes per-thread scratch.
typedef void pn_task_range(void *context, int64_t begin, int64_t end, int thread);

// Gives each thread one run of [0, tasks). Equal calls give a thread the same run, so that a
// second pass finds its data in that core's cache.
void pn_parallel_for(int64_t tasks, int threads, pn_task_range *run, void *context);

// The same, but a thread that is done takes over the ends of others' runs, because cores differ in
// speed and in load. So `run` may be called several times a thread. `bytes` is pn_threads_for's.
void pn_parallel_balanced(int64_t tasks, int threads, int64_t bytes, pn_task_range *run,
                          void *context);

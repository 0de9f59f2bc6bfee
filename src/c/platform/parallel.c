// The only file that knows OpenMP.
#define _GNU_SOURCE // RTLD_DEFAULT
#include "platform/parallel.h"

#include "core/dtype.h"

#ifdef _OPENMP
#include <dlfcn.h>

#include <omp.h>
#include <pthread.h>
#include <time.h>

// Handing work to a spinning thread costs about as long as reading this much.
enum { MIN_BYTES_PER_THREAD = 192 << 10 };

static int wanted_threads = 1;
static int openmp_threads_when_set;
static bool forked;

bool pn_has_openmp(void) { return true; }

// A wheel links a copy of libgomp of its own. If torch is imported later it makes another the
// process's, and the two pools, which spin after their work, starve each other. So the process's
// runtime is used: every OpenMP runtime on Linux has libgomp's entry points.
typedef int openmp_query(void);
typedef void openmp_parallel(void (*body)(void *), void *data, unsigned threads, unsigned flags);

typedef struct {
    openmp_query *max_threads, *thread, *team;
    openmp_parallel *parallel; // NULL for the runtime that this was linked with
} runtime;

// Looking up takes microseconds, so an answer serves until the next tick of a coarse clock.
static runtime find_runtime(void) {
    static _Thread_local runtime found;
    static _Thread_local struct timespec found_at;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    if (found.team && now.tv_sec == found_at.tv_sec && now.tv_nsec == found_at.tv_nsec)
        return found;
    found = (runtime){
        dlsym(RTLD_DEFAULT, "omp_get_max_threads"), dlsym(RTLD_DEFAULT, "omp_get_thread_num"),
        dlsym(RTLD_DEFAULT, "omp_get_num_threads"), dlsym(RTLD_DEFAULT, "GOMP_parallel")};
    if (found.thread == omp_get_thread_num) found.parallel = NULL;
    found_at = now;
    return found;
}

static int openmp_threads(void) { return forked ? 1 : find_runtime().max_threads(); }

// libgomp's pool does not survive a fork, and the child would wait on it for ever.
void pn_note_fork(void) { forked = true; }

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, pn_note_fork);
}

// OpenMP's own count is shared with torch, so it is read but never written.
void pn_set_num_threads(int count) {
    wanted_threads = count;
    openmp_threads_when_set = openmp_threads();
}

// A change in OpenMP's count since ours was set is a limit from outside, such as threadpoolctl's.
int pn_get_num_threads(void) {
    if (forked) return 1;
    int limit = openmp_threads();
    return limit != openmp_threads_when_set && limit < wanted_threads ? limit : wanted_threads;
}

int pn_threads_for(int64_t tasks, int64_t bytes) {
    int64_t useful = pn_min(tasks, bytes / MIN_BYTES_PER_THREAD);
    return useful < 2 ? 1 : (int)pn_min(useful, pn_get_num_threads());
}

typedef struct {
    int64_t tasks;
    pn_task_range *run;
    void *context;
    openmp_query *thread, *team;
} job;

static void run_share(void *data) {
    const job *work = data;
    int thread = work->thread(), team = work->team();
    int64_t share = work->tasks / team, extra = work->tasks % team;
    int64_t begin = share * thread + pn_min(thread, extra);
    work->run(work->context, begin, begin + share + (thread < extra), thread);
}

void pn_parallel_for(int64_t tasks, int threads, pn_task_range *run, void *context) {
    if (threads == 1) {
        run(context, 0, tasks, 0);
        return;
    }
    runtime openmp = find_runtime();
    job work = {tasks, run, context, openmp.thread, openmp.team};
    if (openmp.parallel) {
        openmp.parallel(run_share, &work, threads, 0);
        return;
    }
#pragma omp parallel num_threads(threads)
    run_share(&work);
}

#else

bool pn_has_openmp(void) { return false; }
void pn_note_fork(void) {}
void pn_set_num_threads(int count) { (void)count; }
int pn_get_num_threads(void) { return 1; }

int pn_threads_for(int64_t tasks, int64_t bytes) {
    (void)tasks, (void)bytes;
    return 1;
}

void pn_parallel_for(int64_t tasks, int threads, pn_task_range *run, void *context) {
    (void)threads;
    run(context, 0, tasks, 0);
}

#endif

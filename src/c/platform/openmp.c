// The only file that knows OpenMP.
#define _GNU_SOURCE
#include "platform/openmp.h"

#include "pynorm.h"

#ifdef _OPENMP
#include <dlfcn.h>
#include <omp.h>
#include <stddef.h>

enum { NANOSECONDS_BETWEEN_LOOKS = 100 * 1000 * 1000 };

bool pn_has_openmp(void) { return true; }

typedef int query(void);
typedef void region(void *data);

typedef struct {
    query *max_threads, *cores, *in_parallel, *thread, *team;
    void (*parallel)(region *body, void *data, unsigned threads, unsigned flags);
} runtime;

static void linked_parallel(region *body, void *data, unsigned threads, unsigned flags) {
    (void)flags;
#pragma omp parallel num_threads(threads)
    body(data);
}

static _Thread_local struct {
    runtime calls;
    pn_openmp answer;
    query *torch_threads;
    // Found when first needed, in the library that `max_threads` came from.
    query *looked_beside;
    int (*pause)(int kind);
    void (*set_threads)(int count);
    int64_t good_until;
} found = {.calls = {omp_get_max_threads, omp_get_num_procs, omp_in_parallel, omp_get_thread_num,
                     omp_get_num_threads, linked_parallel}};

// A wheel links a copy of libgomp of its own. torch makes another the process's, and two pools,
// which both spin after their work, would starve each other. So the process's runtime is used where
// there is one: every OpenMP runtime on Linux has libgomp's entry points.
static bool find_shared_runtime(runtime *calls) {
#ifdef __linux__
    void *process = dlopen(NULL, RTLD_LAZY);
    if (!process) return false;
    runtime shared = {.parallel = dlsym(process, "GOMP_parallel")};
    bool is_whole = shared.parallel &&
                    (shared.max_threads = dlsym(process, "omp_get_max_threads")) &&
                    (shared.cores = dlsym(process, "omp_get_num_procs")) &&
                    (shared.in_parallel = dlsym(process, "omp_in_parallel")) &&
                    (shared.thread = dlsym(process, "omp_get_thread_num")) &&
                    (shared.team = dlsym(process, "omp_get_num_threads"));
    dlclose(process);
    if (is_whole) *calls = shared;
    return is_whole;
#else
    (void)calls;
    return false; // a library keeps to the runtime that it was linked with
#endif
}

// at::get_num_threads(), if torch has been loaded.
static query *find_torch_threads(void) {
    void *torch = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
    return torch ? dlsym(torch, "_ZN2at15get_num_threadsEv") : NULL;
}

pn_openmp pn_find_openmp(int64_t now) {
    if (now < found.good_until) return found.answer;
    found.good_until = now + NANOSECONDS_BETWEEN_LOOKS;
    if (!found.answer.is_shared) found.answer.is_shared = find_shared_runtime(&found.calls);
    if (found.answer.is_shared && !found.torch_threads) found.torch_threads = find_torch_threads();
    found.answer.cores = found.calls.cores();
    return found.answer;
}

int pn_openmp_threads(void) { return found.calls.in_parallel() ? 0 : found.calls.max_threads(); }

void pn_adopt_torch_threads(void) {
    if (found.torch_threads) found.torch_threads();
}

typedef struct {
    pn_team_member *member;
    void *data;
    query *thread, *team;
} team_call;

static void call_member(void *data) {
    const team_call *call = data;
    call->member(call->data, call->thread(), call->team());
}

void pn_run_team(int size, pn_team_member *member, void *data) {
    team_call call = {member, data, found.calls.thread, found.calls.team};
    found.calls.parallel(call_member, &call, (unsigned)size, 0);
}

// Pausing came with GCC 9, and torch may bring an older libgomp. So it is looked up, not linked.
static void find_pool_calls(void) {
    if (found.looked_beside == found.calls.max_threads) return;
    found.looked_beside = found.calls.max_threads;
    Dl_info home;
    if (!dladdr((void *)found.calls.max_threads, &home)) return;
    void *library = dlopen(home.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    if (!library) return;
    found.pause = dlsym(library, "omp_pause_resource_all");
    found.set_threads = dlsym(library, "omp_set_num_threads");
    dlclose(library);
}

bool pn_end_pool(void) {
    enum { KEEP_SETTINGS = 1 }; // omp_pause_soft
    find_pool_calls();
    return found.pause && found.pause(KEEP_SETTINGS) == 0;
}

void pn_shun_pool(void) {
    if (found.set_threads) found.set_threads(1);
}

#else

bool pn_has_openmp(void) { return false; }

pn_openmp pn_find_openmp(int64_t now) {
    (void)now;
    return (pn_openmp){.cores = 1};
}

int pn_openmp_threads(void) { return 0; }
void pn_adopt_torch_threads(void) {}

void pn_run_team(int size, pn_team_member *member, void *data) {
    (void)size;
    member(data, 0, 1);
}

bool pn_end_pool(void) { return true; }
void pn_shun_pool(void) {}

#endif

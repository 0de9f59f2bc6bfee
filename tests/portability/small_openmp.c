// Stands in for libgomp, which Debian has only for glibc. Its threads get musl's small stacks.
#include <pthread.h>
#include <stdlib.h>

enum { CORES = 3 };

typedef struct {
    void (*body)(void *);
    void *data;
    int thread, team;
} member;

int teams_run;
static _Thread_local member self = {.team = 1};

int omp_get_max_threads(void) { return CORES; }
int omp_get_num_procs(void) { return CORES; }
int omp_get_thread_num(void) { return self.thread; }
int omp_get_num_threads(void) { return self.team; }
int omp_in_parallel(void) { return self.team > 1; }

static void *run(void *given) {
    self = *(member *)given;
    self.body(self.data);
    self = (member){.team = 1};
    return NULL;
}

void GOMP_parallel(void (*body)(void *), void *data, unsigned threads, unsigned flags) {
    (void)flags;
    int team = threads < CORES ? (int)threads : CORES;
    pthread_t workers[CORES];
    member members[CORES];
    for (int i = 0; i < team; i++) members[i] = (member){body, data, i, team};
    for (int i = 1; i < team; i++)
        if (pthread_create(&workers[i], NULL, run, &members[i])) abort();
    run(&members[0]);
    for (int i = 1; i < team; i++) pthread_join(workers[i], NULL);
    teams_run++;
}

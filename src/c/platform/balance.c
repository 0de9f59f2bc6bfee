// Lets a thread that is done take over work from others.
#include <stdatomic.h>

#include "core/dtype.h"
#include "platform/parallel.h"

enum { MOST_BALANCED = 64, MOST_PIECES = 16, MIN_PIECE_BYTES = 128 << 10, MOST_HELPED = 7 };

// A run's pieces go to its own thread from the front, and to others from the back.
typedef struct {
    _Alignas(64) atomic_int claimed, taken_over;
} claims;

typedef struct {
    int64_t tasks;
    int threads, pieces; // of each run
    pn_task_range *run;
    void *context;
    claims *runs;
} balanced_job;

static void run_piece(const balanced_job *j, int64_t owner, int piece, int thread) {
    int64_t first = pn_share_start(j->tasks, owner, j->threads);
    int64_t length = pn_share_start(j->tasks, owner + 1, j->threads) - first;
    j->run(j->context, first + pn_share_start(length, piece, j->pieces),
           first + pn_share_start(length, piece + 1, j->pieces), thread);
}

// OpenMP may give fewer threads than were asked for, and then each owns several runs.
static void run_and_help(void *context, int64_t begin, int64_t end, int thread) {
    const balanced_job j = *(balanced_job *)context;
    for (int64_t own = begin; own < end; own++)
        for (int piece = 0; j.runs[own].claimed++ < j.pieces; piece++)
            run_piece(&j, own, piece, thread);
    for (int i = 0; i < pn_min(j.threads - 1, MOST_HELPED); i++) {
        int64_t other = (end + i) % j.threads;
        while (j.runs[other].claimed < j.pieces && j.runs[other].claimed++ < j.pieces)
            run_piece(&j, other, j.pieces - 1 - j.runs[other].taken_over++, thread);
    }
}

void pn_parallel_balanced(int64_t tasks, int threads, int64_t bytes, pn_task_range *run,
                          void *context) {
    int64_t pieces = pn_min(MOST_PIECES, pn_min(tasks, bytes / MIN_PIECE_BYTES) / threads);
    if (threads == 1 || threads > MOST_BALANCED || pieces < 3) {
        pn_parallel_for(tasks, threads, run, context);
        return;
    }
    claims runs[MOST_BALANCED];
    for (int i = 0; i < threads; i++)
        atomic_init(&runs[i].claimed, 0), atomic_init(&runs[i].taken_over, 0);
    pn_parallel_for(threads, threads, run_and_help,
                    &(balanced_job){tasks, threads, (int)pieces, run, context, runs});
}

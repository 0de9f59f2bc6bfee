// The OpenMP runtime that runs teams. In a build without OpenMP it has one core.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// What the runtime says to the calling thread.
typedef struct {
    int cores;      // that the thread's affinity allows, or that OpenMP binds threads to
    bool is_shared; // it is the whole process's runtime, as torch makes its own
} pn_openmp;

// Looking takes microseconds, so an answer serves for a tenth of a second after `now`.
pn_openmp pn_find_openmp(int64_t now);

// The rest use the runtime that this thread found last.

// OpenMP's thread count for the calling thread, or 0 if that thread is part of a team.
int pn_openmp_threads(void);

// Gives the calling thread the count that torch.set_num_threads set, as torch's first op would.
void pn_adopt_torch_threads(void);

typedef void pn_team_member(void *data, int thread, int team);

// Runs `member` on a team of at most `size` threads. The caller is thread 0.
void pn_run_team(int size, pn_team_member *member, void *data);

// OpenMP keeps a team's threads for the caller's next team, as its pool. This ends them, and
// returns false if the runtime cannot.
bool pn_end_pool(void);

// For when that has failed: makes one thread the caller's default team, in every library.
void pn_shun_pool(void);

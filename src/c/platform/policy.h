// Decides whether a job is worth a team of threads. Results never depend on the decision.
//
// OpenMP waits for every thread of a team, also for one that is asleep or has lost its core to
// another thread. That takes 0.1 to 5 ms, longer than most jobs. And after a job OpenMP's threads
// spin for milliseconds, which slows whatever runs next on threads of its own.
//
// Nothing here reads a clock: the caller passes the times, in nanoseconds.
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    PN_ALONE,       // the calling thread does the job
    PN_BRIEF_TEAM,  // a team that goes to sleep as soon as it is done
    PN_STEADY_TEAM, // a team that stays awake for the next job
} pn_staffing;

// What one calling thread has seen. It starts as zeros.
typedef struct {
    int64_t last_end;    // of its latest job
    int64_t streak;      // the work done since it last paused between jobs
    int64_t account;     // the time that its teams have saved, or if negative, lost
    int64_t bytes, work; // of the latest job, as given and as measured
    double time_per_byte;
    bool is_borrowed; // the latest team was one that another library had left awake
    int paid_loans;   // how many such teams in a row have saved time
} pn_policy;

// `bytes` is the job's cost, as for pn_threads_for. `is_team_awake` tells whether another library
// has left the threads spinning. It takes system calls, so it is asked only if the answer matters
// and is in doubt. It is NULL where no team may be borrowed.
pn_staffing pn_choose_staffing(pn_policy *policy, int64_t now, int64_t bytes,
                               bool is_team_awake(void));

// Whether the job just staffed should take well under PN_MOST_SHORT_WORK. A share of it that takes
// longer has lost its core, which is seldom for less than a millisecond.
enum { PN_MOST_SHORT_WORK = 500 * 1000 };
bool pn_is_short(const pn_policy *policy);

// Record a job, or one pass of it. A team's `work` is the CPU time of its threads' shares together.
void pn_note_alone(pn_policy *policy, int64_t start, int64_t end);
// Returns false if teams have lost so much that the next jobs will run alone for long.
bool pn_note_team(pn_policy *policy, int64_t start, int64_t end, int64_t work);

// How many threads of the process have lately been in a job at once. It starts as zeros.
typedef struct {
    _Atomic int inside, peak;
    _Atomic int64_t peak_at;
} pn_crowd;

void pn_join_crowd(pn_crowd *crowd, int64_t now);
void pn_leave_crowd(pn_crowd *crowd, int64_t now);
// Counts the thread that asks, which has not joined yet.
int pn_crowd_size(pn_crowd *crowd, int64_t now);

#include "platform/policy.h"

#include "core/dtypes.h"

enum { MICROSECOND = 1000, MILLISECOND = 1000 * MICROSECOND };

enum {
    // A job this long pays for waking a team.
    LONG_JOB = 800 * MICROSECOND,
    // Jobs that follow each other within a pause, and add up to a streak, will probably go on.
    PAUSE = 250 * MICROSECOND,
    STREAK = 2 * MILLISECOND,
    // After teams have lost some time, this many times as much work is done alone. So however busy
    // the cores are, trying a team again and again costs at most a tenth of the time in jobs.
    PATIENCE = 10,
    // Or a hundredth of the program's time, where jobs are rare and the cores may long be free
    // again.
    WALL_PATIENCE = 100,
    // Work done alone saves up this much, so that a loop keeps the team that it has just woken.
    WAKING_CREDIT = STREAK / PATIENCE,
    // Waking a team costs less than this. More means that a thread had to wait for a core.
    STALL = MILLISECOND,
    // Credit lets a good team outlive one stall. Debt is capped, since a process can be suspended.
    MOST_CREDIT = 8 * MILLISECOND,
    // Another library's pool would have stalled in that library's next job, so it is given more.
    MOST_BORROWED_CREDIT = 50 * MILLISECOND,
    MOST_DEBT = 50 * MILLISECOND,
    // Inside a model torch's threads are always awake, and asking takes a fifth as long as a norm.
    // So after this many borrowed teams have paid, the next is taken on trust, if it follows soon.
    TRUSTED_LOANS = 8,
    TRUSTED_PAUSE = 20 * MILLISECOND,
    // The threads of a pool do other work between their jobs, so a crowd is remembered this long.
    CROWD_MEMORY = 100 * MILLISECOND,
};

// A fast core's, until this machine's has been measured.
static const double FIRST_TIME_PER_BYTE = 0.025;

// A running mean. One job can at most double it: page faults and lost cores are not the rule.
static void learn_speed(pn_policy *policy) {
    double *mean = &policy->time_per_byte;
    if (*mean == 0) *mean = FIRST_TIME_PER_BYTE;
    if (policy->work == 0 || policy->bytes == 0) return;
    double latest = (double)policy->work / (double)policy->bytes;
    *mean += ((latest < 5 * *mean ? latest : 5 * *mean) - *mean) / 4;
}

pn_staffing pn_choose_staffing(pn_policy *policy, int64_t now, int64_t bytes,
                               bool is_team_awake(void)) {
    learn_speed(policy);
    policy->bytes = bytes, policy->work = 0;
    if (now - policy->last_end > PAUSE) policy->streak = 0;

    double expected = (double)bytes * policy->time_per_byte;
    if (expected / PATIENCE < (double)-policy->account) return PN_ALONE;
    if (now - policy->last_end > TRUSTED_PAUSE) policy->paid_loans = 0;
    policy->is_borrowed = policy->streak < STREAK && is_team_awake &&
                          (policy->paid_loans == TRUSTED_LOANS || is_team_awake());
    if (policy->streak >= STREAK || policy->is_borrowed) return PN_STEADY_TEAM;
    return expected >= LONG_JOB ? PN_BRIEF_TEAM : PN_ALONE;
}

bool pn_is_short(const pn_policy *policy) {
    return (double)policy->bytes * policy->time_per_byte < PN_MOST_SHORT_WORK / 3;
}

static void note_work(pn_policy *policy, int64_t end, int64_t work) {
    policy->last_end = end, policy->streak += work, policy->work += work;
}

void pn_note_alone(pn_policy *policy, int64_t start, int64_t end) {
    int64_t repaid = pn_max((end - start) / PATIENCE, (end - policy->last_end) / WALL_PATIENCE);
    note_work(policy, end, end - start);
    policy->paid_loans = 0;
    policy->account = pn_max(policy->account, pn_min(policy->account + repaid, WAKING_CREDIT));
}

bool pn_note_team(pn_policy *policy, int64_t start, int64_t end, int64_t work) {
    note_work(policy, end, work);
    // Threads that compete for memory each run slower than one would, so `work` overstates the
    // time alone. Hence a saving counts half.
    int64_t saved = work - (end - start);
    policy->paid_loans =
        policy->is_borrowed && saved > 0 ? (int)pn_min(policy->paid_loans + 1, TRUSTED_LOANS) : 0;
    int64_t most_credit = policy->is_borrowed ? MOST_BORROWED_CREDIT : MOST_CREDIT;
    policy->account += saved > 0 ? saved / 2 : saved;
    policy->account = pn_max(-MOST_DEBT, pn_min(policy->account, most_credit));
    return policy->account > -STALL;
}

static int recent_peak(pn_crowd *crowd, int64_t now) {
    return now - crowd->peak_at < CROWD_MEMORY ? crowd->peak : 1;
}

// Two threads may update the peak at once. Either's value will do.
static void note_crowd(pn_crowd *crowd, int64_t now, int size) {
    if (size < 2 || size < recent_peak(crowd, now)) return;
    crowd->peak = size;
    crowd->peak_at = now;
}

void pn_join_crowd(pn_crowd *crowd, int64_t now) { note_crowd(crowd, now, ++crowd->inside); }

void pn_leave_crowd(pn_crowd *crowd, int64_t now) { note_crowd(crowd, now, crowd->inside--); }

int pn_crowd_size(pn_crowd *crowd, int64_t now) {
    return (int)pn_max(crowd->inside + 1, recent_peak(crowd, now));
}

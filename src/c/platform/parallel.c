// How many threads a job may have, and running it on them.
//
// torch and pynorm share one runtime, and so one pool for each calling thread. pynorm leaves
// nothing in it that would harm torch:
// - a pool that it has used is ended before a fork, since the child would wait on it for ever;
// - a team never has more members than pynorm may keep busy, even if the pool has;
// - a pool that it started for a thread other than the main one is ended after the job. While
//   libgomp counts more threads than cores, none of them spins, and torch's small ops take twice as
//   long.
#include "platform/parallel.h"

#include <fenv.h>
#include <pthread.h>

#include "core/dtypes.h"
#include "platform/interrupt.h"
#include "platform/openmp.h"
#include "platform/policy.h"
#include "platform/system.h"
#include "platform/threads.h"

// Handing work to a spinning thread costs about as long as reading this much.
enum { MIN_BYTES_PER_THREAD = 192 << 10 };
// Finding out whether a thread has a pool takes a team, which may cost a thousandth of this.
enum { NANOSECONDS_BETWEEN_TRIALS = 200 * 1000 * 1000 };

// Written once, on import.
static pn_thread_settings settings;
static int cores_on_import;

static _Atomic int wanted_threads = 1, openmp_threads_when_set, setting_number = 1;
static _Atomic bool forked;
static pn_crowd crowd;

// OpenMP keeps a pool of threads for each thread that calls it, so each has its own history.
static _Thread_local struct {
    pn_policy policy;
    bool is_watched; // the policy was asked about the current job, and wants to know how it went
    bool is_in_job;
    int team;       // the size chosen for the current job, idle members included
    int pool;       // the size of the latest team
    int ceiling;    // the largest team that the system allows, or 0 until it has refused one
    int a_worker;   // for pn_watch_thread
    int outdated;   // the number of a setting since which this thread's OpenMP count has changed
    bool is_guest;  // it may use another library's pool, but must not leave one of its own
    bool is_hosted; // it has found such a pool
    int64_t next_trial; // when a guest may next look for one
} caller;

// ---- Forks ----

static void before_fork(void) {
    if (!forked && caller.pool > 1 && pn_end_pool()) caller.pool = 0, caller.is_hosted = false;
}

// The child may have a pool that only another library has used, with no threads behind it.
void pn_note_fork(void) {
    forked = true;
    if (caller.pool > 1) pn_shun_pool();
    caller.pool = 0;
}

// ---- The thread count ----

void pn_configure_threads(pn_thread_settings given) {
    settings = given;
    cores_on_import = pn_find_openmp(pn_now()).cores;
    wanted_threads = given.count ? given.count : (int)pn_min(cores_on_import, given.quota);
    pthread_atfork(before_fork, NULL, pn_note_fork);
}

// OpenMP's own count is shared with torch, so it is read but never written.
void pn_set_num_threads(int count) {
    if (forked) return;
    pn_find_openmp(pn_now());
    wanted_threads = count;
    openmp_threads_when_set = pn_openmp_threads();
    setting_number++;
    caller.ceiling = 0;
}

// A change in OpenMP's count since ours was set is a limit from outside, such as threadpoolctl's.
static int count_within_limit(void) {
    int limit = pn_openmp_threads(), wanted = wanted_threads;
    if (limit == 0) return 1;
    if (limit != openmp_threads_when_set) caller.outdated = setting_number;
    return caller.outdated == setting_number && limit < wanted ? limit : wanted;
}

static int allowed_threads(pn_openmp openmp) {
    int count = count_within_limit();
    // torch would overwrite a limit that this thread has been given.
    if (!openmp.is_shared || count == 1 || count < wanted_threads) return count;
    pn_adopt_torch_threads();
    return count_within_limit();
}

int pn_get_num_threads(void) { return forked ? 1 : allowed_threads(pn_find_openmp(pn_now())); }

// ---- Choosing a team ----

// Only a first team can learn which threads to watch, so that one is tried on trust.
static bool is_shared_team_awake(void) {
    return pn_watch_thread(caller.a_worker) != PN_THREAD_WAITING;
}

// libgomp's threads sleep at once, instead of spinning, while they outnumber the cores. So one idle
// member more sends a team to sleep, and changes no setting that others rely on. A team that does
// not fill the cores leaves room for other threads as it is.
static int sleepy_size(int size) {
    return size + (size == cores_on_import && !settings.has_wait_rule);
}

static bool must_end_pool(void) { return caller.is_guest && !caller.is_hosted; }

// `most` is the limit on this thread's teams, and `allowed` its share of that now.
static int team_size(pn_staffing staffing, pn_openmp openmp, int threads, int allowed, int most) {
    if (must_end_pool()) return threads;
    if (staffing == PN_BRIEF_TEAM && sleepy_size(allowed) > allowed) return sleepy_size(allowed);
    // libgomp ends the threads that a team leaves out, and the next larger team must start them
    // again. So a team keeps the size of the one before, which in a shared pool was torch's.
    int before = openmp.is_shared ? pn_openmp_threads() : (int)pn_min(caller.pool, allowed);
    return (int)pn_max(threads, pn_min(before, pn_min(most, openmp.cores)));
}

static pn_staffing choose_staffing(pn_openmp openmp, int64_t now, int64_t bytes, int most) {
    // A pool that is too large would have to be cut down, and then be started again by torch.
    bool may_borrow = openmp.is_shared && pn_min(pn_openmp_threads(), openmp.cores) <= most;
    if (must_end_pool()) {
        caller.policy.streak = 0; // no team would stay for the next job
        may_borrow &= now >= caller.next_trial;
    }
    return pn_choose_staffing(&caller.policy, now, bytes, may_borrow ? is_shared_team_awake : NULL);
}

int pn_threads_for(int64_t tasks, int64_t bytes) {
    int64_t useful = pn_min(tasks, bytes / MIN_BYTES_PER_THREAD);
    caller.is_watched = false;
    if (useful < 2 || forked) return 1;
    int64_t now = pn_now();
    pn_openmp openmp = pn_find_openmp(now);
    int most = allowed_threads(openmp), allowed = most;
    if (most == 1) return 1;

    pn_staffing staffing = PN_STEADY_TEAM;
    if (settings.is_dynamic) {
        caller.is_watched = true;
        caller.is_guest = openmp.is_shared && !pn_is_main_thread();
        most = (int)pn_min(most, pn_min(openmp.cores, settings.quota));
        staffing = choose_staffing(openmp, now, bytes, most);
        allowed = most / (int)pn_max(1, pn_crowd_size(&crowd, now) - caller.is_in_job);
        if (staffing == PN_ALONE || allowed < 2) return 1;
    }
    int threads = (int)pn_min(useful, allowed);
    caller.team = team_size(staffing, openmp, threads, allowed, most);
    return threads;
}

// libgomp ends the process if it cannot start a thread, so a pool grows only by what the system
// has just been seen to allow. Where that falls short, half is left for the program's own needs.
static int startable_team(int size) {
    int pool = (int)pn_max(caller.pool, 1);
    if (caller.ceiling) size = (int)pn_min(size, caller.ceiling);
    if (size <= pool) return size;
    int startable = pn_count_startable_threads(size - pool + 1);
    return startable > size - pool ? size : (caller.ceiling = pool + startable / 2);
}

// ---- Running a job ----

typedef struct {
    int64_t tasks;
    int threads;
    pn_task_range *run;
    void *context;
    bool is_timed, is_short, is_interruptible;
    int64_t trial_start; // 0 unless the caller wants to know whether its pool is new
    fenv_t float_mode;
    _Alignas(64) _Atomic int64_t work; // the threads write from here on
    int a_worker;
    bool is_pool_old;
} job;

// The thread's own clock leaves out the time for which it has lost its core. But reading it is a
// system call of up to a microsecond, so a short job goes by the wall clock, with a cap.
static int64_t read_share_clock(const job *j) { return j->is_short ? pn_now() : pn_thread_time(); }

static int64_t share_work(const job *j, int64_t start) {
    int64_t work = read_share_clock(j) - start;
    return j->is_short ? pn_min(work, PN_MOST_SHORT_WORK) : work;
}

static void run_share(void *data, int thread, int team) {
    job *j = data;
    int threads = (int)pn_min(team, j->threads); // OpenMP may give fewer than were asked for
    if (thread >= threads) return;
    // Rounding, and flushing subnormal numbers to zero, are each thread's own settings. Workers
    // take the caller's, or the bits would depend on which thread did a task.
    fenv_t own_mode;
    if (thread > 0) fegetenv(&own_mode), fesetenv(&j->float_mode);
    if (thread > 0) pn_share_watch(j->is_interruptible);
    if (thread == 1) j->a_worker = pn_thread_watch();
    // A thread that was started for this team cannot have run for longer than the team.
    if (thread == 1 && j->trial_start) {
        int64_t run_time = pn_thread_time();
        j->is_pool_old = run_time > pn_now() - j->trial_start;
    }

    int64_t start = j->is_timed ? read_share_clock(j) : 0;
    int64_t share = j->tasks / threads, extra = j->tasks % threads;
    int64_t begin = share * thread + pn_min(thread, extra);
    j->run(j->context, begin, begin + share + (thread < extra), thread);
    if (j->is_timed) j->work += share_work(j, start);
    if (thread > 0) fesetenv(&own_mode), pn_share_watch(false);
}

// A guest stays in a pool that was there before its team, or that cannot be ended.
static void end_trial(bool is_pool_old) {
    caller.is_hosted = is_pool_old || !pn_end_pool();
    if (caller.is_hosted) return;
    caller.pool = caller.a_worker = 0;
    caller.next_trial = pn_now() + NANOSECONDS_BETWEEN_TRIALS;
}

// Returns the CPU time of a team's shares, if the policy is watching.
static int64_t run_job(int64_t tasks, int threads, pn_task_range *run, void *context) {
    if (threads == 1) {
        run(context, 0, tasks, 0);
        return 0;
    }
    job j = {.tasks = tasks,
             .threads = threads,
             .run = run,
             .context = context,
             .is_timed = caller.is_watched,
             .is_short = pn_is_short(&caller.policy),
             .is_interruptible = pn_is_watched()};
    fegetenv(&j.float_mode);
    caller.pool = startable_team((int)pn_max(threads, caller.team));
    if (must_end_pool()) j.trial_start = pn_now();
    pn_run_team(caller.pool, run_share, &j);
    caller.a_worker = j.a_worker;
    if (j.trial_start) end_trial(j.is_pool_old);
    return j.work;
}

static void do_nothing(void *data, int thread, int team) { (void)data, (void)thread, (void)team; }

// A team that came late has too few cores, and its spinning would take more of the caller's time.
static void send_team_to_sleep(void) {
    if (caller.pool == 0) return;
    int size = startable_team(sleepy_size(caller.pool));
    if (size <= caller.pool) return;
    pn_run_team(caller.pool = size, do_nothing, NULL);
    pn_note_team(&caller.policy, caller.policy.last_end, pn_now(), 0);
}

void pn_parallel_for(int64_t tasks, int threads, pn_task_range *run, void *context) {
    if (!caller.is_watched) {
        run_job(tasks, threads, run, context);
        return;
    }
    // A job that runs alone may hold others, as a batch of one image holds its search.
    bool is_outermost = !caller.is_in_job;
    int64_t start = pn_now();
    if (is_outermost) caller.is_in_job = true, pn_join_crowd(&crowd, start);
    int64_t work = run_job(tasks, threads, run, context), end = pn_now();
    if (is_outermost) caller.is_in_job = false, pn_leave_crowd(&crowd, end);
    if (threads == 1) // less the jobs that it held, which have been noted
        pn_note_alone(&caller.policy, pn_max(start, caller.policy.last_end), end);
    else if (!pn_note_team(&caller.policy, start, end, work))
        send_team_to_sleep();
}

// A norm along and across rows, on a team and on every instruction set, against plain doubles.
#include <math.h>
#include <stdio.h>

#include "platform/dispatch.h"
#include "platform/threads.h"
#include "pynorm.h"

enum { SIDE = 1200, ROW = SIDE * sizeof(float) };

extern int teams_run;
static float x[SIDE * SIDE], y[SIDE * SIDE];

// Group g's element i lies at g * between + i * within.
static double worst_error(int between, int within) {
    double worst = 0;
    for (int g = 0; g < SIDE; g++) {
        double mean = 0, variance = 0;
        for (int i = 0; i < SIDE; i++) mean += x[g * between + i * within] / (double)SIDE;
        for (int i = 0; i < SIDE; i++)
            variance += pow(x[g * between + i * within] - mean, 2) / SIDE;
        for (int at = g * between, i = 0; i < SIDE; at += within, i++) {
            double error = fabs(y[at] - (x[at] - mean) / sqrt(variance));
            if (isnan(error) || error > worst) worst = error;
        }
    }
    return worst;
}

static bool norm_is_right(bool along_rows) {
    pn_nest nest = {2,
                    {{SIDE, {[PN_X] = ROW, [PN_Y] = ROW, [PN_RESULT] = along_rows}},
                     {SIDE, {[PN_X] = 4, [PN_Y] = 4, [PN_RESULT] = !along_rows}}}};
    pn_norm_args args = {
        .nest = &nest, .x = x, .y = y, .x_dtype = PN_F32, .y_dtype = PN_F32, .real = PN_F32};
    int teams_before = teams_run;
    if (pn_norm(&args) != PN_OK) return false;
    double error = along_rows ? worst_error(SIDE, 1) : worst_error(1, SIDE);
    printf("%s: error %.1e, on %d teams\n", pn_isa(), error, teams_run - teams_before);
    return error < 4e-6 && teams_run > teams_before;
}

int check(void) {
    pn_configure_threads((pn_thread_settings){.quota = 1024});
    for (int i = 0; i < SIDE * SIDE; i++) x[i] = (float)(40000 + sin(i));
    for (int rank = 0; pn_usable_isa(rank); rank++)
        if (!pn_set_isa(pn_usable_isa(rank)) || !norm_is_right(true) || !norm_is_right(false))
            return 1;
    return teams_run == 0;
}

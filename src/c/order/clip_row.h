#pragma once

#include "order/ranking.h"

// Leaves the row's statistics in the first lane of the state. `ranking` and `tails` are scratch.
void pn_clip_row(const pn_clip_args *args, const pn_row *row, pn_ranking *ranking, pn_buffer *tails,
                 pn_clip_state *state);

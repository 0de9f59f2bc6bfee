#include "norm/stores.h"

#include "core/nest.h"
#include "core/schedule.h"
#include "fold/tuning.h"
#include "platform/pages.h"

enum { MIN_RAGGED_ROW_BYTES = 32 << 10 };

bool pn_is_from_memory(int64_t bytes) {
    return bytes >= PN_CACHE_BYTES && bytes >= pn_uncached_bytes();
}

bool pn_has_aligned_rows(const pn_norm_args *args, int64_t row_bytes) {
    uintptr_t starts = (uintptr_t)args->y;
    for (int d = 0; d < args->nest->rank; d++) {
        int64_t step = args->nest->dims[d].step[PN_Y];
        if (llabs(step) >= row_bytes) starts |= (uintptr_t)step;
    }
    return starts % 16 == 0 && row_bytes % 64 == 0;
}

// Uncached stores lose if y would have stayed in cache, or its pages have just been zeroed. A load
// also waits for an uncached store whose address has the same low bits. Where y lies just past x
// within a page, that runs SiLU's long chains one at a time. GELU is too slow to gain at all.
bool pn_should_bypass_cache(const pn_norm_args *args, int64_t row_bytes) {
    uintptr_t lead = ((uintptr_t)args->y - (uintptr_t)args->x) % PN_PAGE_BYTES;
    if (args->activation == PN_GELU || (args->activation == PN_SILU && lead && lead < 256))
        return false;
    if (args->x == args->y || !pn_is_from_memory(pn_turns(args->nest) * pn_size(args->y_dtype)))
        return false;
    // The ends of other rows take plain stores. A line that gets both kinds costs half a
    // microsecond.
    if (!pn_has_aligned_rows(args, row_bytes) && row_bytes < MIN_RAGGED_ROW_BYTES) return false;
    // An allocator often hands back memory that it has used before, so only the system can say.
    const char *middle = args->y;
    for (int d = 0; d < args->nest->rank; d++)
        middle += args->nest->dims[d].size / 2 * args->nest->dims[d].step[PN_Y];
    if (!pn_gains_from_uncached_stores(middle)) return false;
    pn_note_schedule("apply: uncached stores");
    return true;
}

#include "move/kernels/copy.h"
#include "pynorm.h"

void pn_convert(void *to, pn_dtype to_dtype, const void *from, pn_dtype dtype, int64_t count) {
    if (to_dtype == dtype) {
        memcpy(to, from, (size_t)(count * pn_size(dtype)));
        return;
    }
    if (to_dtype == PN_F32 && pn_size(dtype) <= 2) {
        PN_KERNEL(pn_load_reals_f32)(to, from, dtype, count);
        return;
    }
    enum { PIECE = 512 };
    double wide[PIECE];
    for (int64_t done = 0; done < count; done += PIECE) {
        int64_t some = pn_min(PIECE, count - done);
        PN_KERNEL(pn_load_reals_f64)(wide, (const char *)from + done * pn_size(dtype), dtype, some);
        PN_KERNEL(pn_store_reals_f64)((char *)to + done * pn_size(to_dtype), wide, to_dtype, some);
    }
}

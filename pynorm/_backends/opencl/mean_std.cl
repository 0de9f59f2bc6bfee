// Exact count, sum and sum of squares of 8- and 16-bit integers, in OpenCL C 1.2.
//
// The input is a stack of planes, each of rows of pixels of 1 to 4 interleaved channels. A work
// group takes one tile of one plane: its items add up strips of 8 pixels, a tree in local memory
// adds up the items, and the group writes its own totals, which the host adds. So there are no
// atomics and no doubles. An item sees at most 2^15 pixels, so only 16-bit squares need 64 bits.

#define STRIP 8
#define MAX_CHANNELS 4
#define INLINE static inline __attribute__((always_inline))

// One loop: its length, and how many bytes one turn moves in x and in the mask.
typedef struct {
    long size, x, mask;
} loop;

// _tiling.py fills this.
typedef struct {
    long x_start, mask_start;
    long sign_bit; // 0 for unsigned types
    long largest;  // value: 1 for bools, of which any byte but 0 is true
    long rows, row_rank, plane_rank;
    long items_across, tile_width, tile_height, tiles_across, tiles_down;
    loop pixels;
} layout;

typedef struct {
    int count;
    int sum[MAX_CHANNELS];
    uint narrow_squares[MAX_CHANNELS];
    ulong wide_squares[MAX_CHANNELS];
} item_totals;

// The offsets in x and in the mask of a turn of nested loops, which are listed innermost first.
INLINE long2 locate(global const loop *loops, int rank, long turn) {
    long2 offsets = 0;
    for (int i = 0; i < rank; i++) {
        long outer = i + 1 < rank ? turn / loops[i].size : 0;
        offsets += (turn - outer * loops[i].size) * (long2)(loops[i].x, loops[i].mask);
        turn = outer;
    }
    return offsets;
}

INLINE void add_value(item_totals *totals, int channel, int value, int bytes) {
    uint square = (uint)value * (uint)value;
    totals->sum[channel] += value;
    if (bytes == 1) {
        totals->narrow_squares[channel] += square;
    } else {
        totals->wide_squares[channel] += square;
    }
}

INLINE void add_pixel(item_totals *totals, global const uchar *x, int sign_bit, int largest,
                      int bytes, int channels) {
    totals->count++;
#pragma unroll
    for (int c = 0; c < channels; c++) {
        int bits = bytes == 1 ? x[c] : as_ushort(vload2(c, x)); // at any alignment
        add_value(totals, c, min((bits ^ sign_bit) - sign_bit, largest), bytes);
    }
}

// A whole strip of adjacent pixels, by vector loads. `selected` is all ones or zero per pixel.
INLINE void add_strip(item_totals *totals, global const uchar *x, int8 selected, int sign_bit,
                      int largest, int bytes, int channels) {
    int keep[STRIP], values[STRIP];
    vstore8(selected, 0, keep);
#pragma unroll
    for (int part = 0; part < channels; part++) {
        int8 bits = bytes == 1 ? convert_int8(vload8(part, x))
                               : convert_int8(vload8(part, (global const ushort *)x));
        // Oclgrind gets the min of a vector and a scalar wrong.
        vstore8(min((bits ^ sign_bit) - sign_bit, (int8)largest), 0, values);
#pragma unroll
        for (int lane = 0; lane < STRIP; lane++) {
            int element = part * STRIP + lane;
            add_value(totals, element % channels, values[lane] & keep[element / channels], bytes);
            if (part == 0) totals->count -= keep[lane];
        }
    }
}

// Gives item 0 the total over its work group, whose size is a power of two.
INLINE long3 add_across_group(long3 own, local long3 *scratch) {
    size_t item = get_local_id(0);
    scratch[item] = own;
    for (size_t active = get_local_size(0) / 2; active > 0; active /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item < active) scratch[item] += scratch[item + active];
    }
    barrier(CLK_LOCAL_MEM_FENCE); // before the next channel overwrites what item 0 reads
    return scratch[item];
}

INLINE void add_tile(global const uchar *x, global const uchar *mask, global const layout *shape,
                     local long3 *scratch, global long *out, int bytes, int channels) {
    global const loop *row_loops = (global const loop *)(shape + 1);
    loop pixels = shape->pixels;
    int sign_bit = shape->sign_bit, largest = shape->largest;
    bool adjacent = pixels.x == bytes * channels && (!mask || pixels.mask == 1);

    long tile = get_group_id(0), band = tile / shape->tiles_across;
    long left = tile % shape->tiles_across * shape->tile_width;
    long top = band % shape->tiles_down * shape->tile_height;
    long right = min(left + shape->tile_width, pixels.size);
    long bottom = min(top + shape->tile_height, shape->rows);
    long2 plane = (long2)(shape->x_start, shape->mask_start) +
                  locate(row_loops + shape->row_rank, shape->plane_rank, band / shape->tiles_down);

    // Neighbouring items take neighbouring strips, so that their loads coalesce.
    int item = get_local_id(0), across = shape->items_across, down = get_local_size(0) / across;
    item_totals totals = {0};
    for (long row = top + item / across; row < bottom; row += down) {
        long2 start = plane + locate(row_loops, shape->row_rank, row);
        for (long first = left + item % across * STRIP; first < right; first += across * STRIP) {
            if (adjacent && start.s0 % bytes == 0 && first + STRIP <= right) {
                int8 selected = -1;
                if (mask) selected = convert_int8(vload8(0, mask + start.s1 + first)) != 0;
                add_strip(&totals, x + start.s0 + first * pixels.x, selected, sign_bit, largest,
                          bytes, channels);
                continue;
            }
            for (long i = first; i < min(first + STRIP, right); i++) {
                if (mask && !mask[start.s1 + i * pixels.mask]) continue;
                add_pixel(&totals, x + start.s0 + i * pixels.x, sign_bit, largest, bytes, channels);
            }
        }
    }

#pragma unroll
    for (int c = 0; c < channels; c++) {
        long squares = totals.narrow_squares[c] + totals.wide_squares[c];
        long3 total = add_across_group((long3)(totals.count, totals.sum[c], squares), scratch);
        if (item == 0) vstore3(total, tile * channels + c, out);
    }
}

#define KERNEL(bytes, channels)                                                                    \
    kernel void totals_##bytes##_##channels(global const uchar *x, global const uchar *mask,       \
                                            global const layout *shape, local long3 *scratch,      \
                                            global long *out) {                                    \
        add_tile(x, mask, shape, scratch, out, bytes, channels);                                   \
    }

KERNEL(1, 1)
KERNEL(1, 2)
KERNEL(1, 3)
KERNEL(1, 4)
KERNEL(2, 1)
KERNEL(2, 2)
KERNEL(2, 3)
KERNEL(2, 4)

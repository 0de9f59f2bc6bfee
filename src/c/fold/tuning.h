// The thresholds by which a fold is planned, each beside its measurement.
//
// "sum (50000, 4) axis 1: 2.8 at 4" says that this call took 2.8 times as long with the threshold
// set to 4. Arrays are float32 unless named. The times are those of one thread on a Zen 3 core with
// AVX2, 32 KB of L1 and 512 KB of L2.
//
// Most of these also set the order of float additions. So they must not depend on the machine, and
// changing one may change the last bits of results.
#pragma once

enum {
    // ---- Which loops become a tile's rows ----

    // A row shorter than this wastes more than a strided copy costs.
    // sum (50000, 4) axis 1: 2.8 at 4. sum (10000, 48) axis 1: 3.6 at 64.
    PN_MIN_TILE_WIDTH = 16,
    // A few interleaved results are folded across if they have this many elements in all.
    // sum (5000, 12, 2) axis 1: 10 at 24. sum (1000, 64, 2) axis 1: 0.91 at 384.
    PN_MIN_INTERLEAVED = 96,
    // The fewest RGB or RGBA pixels that are folded along their row.
    // sum uint8 (2000, 64, 3) axis 1: 17 at 128. The same of (9000, 8, 3): 0.71 at 8.
    PN_MIN_PIXELS = 32,
    // The longest reduced inner loop whose elements become columns.
    // mean_std (64, 32, 100) axes (0, 2): 1.45 at 64. The same of (64, 32, 1000): 1.03 at 1024.
    PN_MAX_RUN = 256,

    // ---- Tiles that are folded across ----

    // Columns, so that a unit's totals fit the L2 cache.
    // mean_std (64, 65536) axis 0: 1.04 at 512, 1.00 at 8192.
    PN_MAX_TILE_WIDTH = 2048,
    // The same in bytes for minima and maxima, whose totals are small.
    // max uint8 (1080, 5760) axis 0: 1.31 at 2048, 1.00 at 32768.
    PN_MAX_EXTREMES_BYTES = 8192,
    // With fewer steps than this, the totals are most of the traffic, and should stay in L1.
    // mean_std (64, 65536) axis 0: 1.08 at 128. The same of (8, 262144): 0.92 at 8.
    PN_MANY_STEPS = 32,
    // The columns of such a tile. sum uint16 (8, 262144) axis 0: 1.16 at 256, 0.94 at 4096.
    PN_MAX_SHALLOW_SUMS = 1024,
    // mean_std (8, 262144) axis 0: 1.28 at 64, 0.96 at 1024.
    PN_MAX_SHALLOW_MOMENTS = 256,
    // The columns of a tile that is copied first.
    // sum of every second column of (256, 8192), axis 0: 1.00 at 64, 1.01 at 1024.
    PN_MAX_STAGED_WIDTH = 256,
    // Narrow rows are laid side by side until they fill whole vectors, or this many columns.
    // sum (50000, 13) axis 0: 1.47 at 16, 1.12 at 128, 1.01 at 2048.
    PN_MAX_COPIED_WIDTH = 512,

    // The rows that are read side by side. Those a multiple of 1 KB apart share a few sets of L1.
    // sum (512, 1024) axis 0: 1.00 at 4, 3.0 at 16.
    PN_ALIASED_BAND = 8,
    // Rows 512 bytes or more apart. max uint8 (1080, 1920) axis 0: 1.26 at 4, 0.94 at 64.
    PN_WIDE_BAND = 16,
    // The others. max uint8 (4000, 400) axis 0: 1.05 at 8, 1.05 at 128.
    PN_NARROW_BAND = 32,
    // Rows this far apart are read in spread bands. sum (20000, 64) axis 0: 1.12 at 512.
    PN_SPREAD_PITCH = 256,

    // ---- Tiles that are folded along ----

    // mvn (20000, 32) axis 1: 1.48 at 16, 1.08 at 64, 0.96 at 1024.
    PN_MAX_TILE_ROWS = 256,
    // A norm's unit is read again at once, so it should stay in L2.
    // mvn (4096, 1024) axis 1: 1.46 at 8 KB, 1.10 at 32 KB, 1.32 at 1 MB.
    PN_REVISITED_TILE_BYTES = 128 << 10,
    // Any other unit may be this large, if that leaves enough of them. Each one starts its streams
    // afresh. sum uint8 (2160, 3840) axis 1, on two threads: 1.06 at 128 KB.
    PN_MAX_TILE_BYTES = 1 << 20,
    // With fewer units than this, one more on one thread than on another shows.
    PN_FEW_UNITS = 16,
    // A block that is searched for the extreme that it gave should stay in L2 too.
    // argmax of 4M: 1.87 at 4 KB, 1.25 at 16 KB, 0.96 at 1 MB.
    PN_REREAD_BYTES = 64 << 10,
    // A tile that is copied first stays in L1.
    // mean_std of every second column of (256, 8192), axis 1: 1.48 at 4 KB, 0.92 at 64 KB.
    PN_STAGE_BYTES = 16 << 10,

    // ---- Chunks. Larger ones cost one thread less, but leave less for threads to share. ----

    // mean_std of 512K: 1.41 at 32 KB, 0.92 at 512 KB.
    PN_MIN_CHUNK_BYTES = 128 << 10,
    // The steps that repay clearing and merging a result.
    // mean_std (1024, 2048) axis 0: 1.67 at 120, 0.89 at 1920.
    PN_MIN_CHUNK_STEPS = 480,
    // The same for bare sums, minima and maxima, which are quick to merge.
    // max uint8 (720, 1280) axis 0, on two threads: 1.44 at 480.
    PN_MIN_LIGHT_CHUNK_STEPS = 160,
    // These two are bounds. Units are split until there are this many tasks, each a bit of a word.
    PN_MOST_TASKS = 64,
    // The totals of all chunks stay under 2 MB.
    PN_MAX_SPLIT_RESULTS = 32 << 10,

    // ---- Memory ----

    // A larger input is taken to come from memory, and is prefetched, or laid in rows of a page.
    // sum (64, 16384) axis 0: 2.5 at 1 MB. mean (8M, 3) axis 0: 1.7 at 500 MB.
    PN_CACHE_BYTES = 8 << 20,
    PN_PAGE_BYTES = 4096,
    // A smaller one is taken to stay in L2, where prefetches only cost.
    PN_BEYOND_L2_BYTES = 512 << 10,

    // Across rows from memory, kernels prefetch the next band. On x86 that loses in a stack of
    // this few frames, whose streams the hardware follows from tile to tile. It also loses where
    // rows are whole pages apart, and so evict each other. Without prefetches, along axis 0:
    // max uint16 (30, 3000000): 0.74. mean uint8 (100, 921600): 0.84. sum (4096, 4096): 0.63.
    // But mean_std uint8 (8000, 9000): 1.37, and mean_std (50000, 768): 1.12.
    PN_FOLLOWED_FRAMES = 100,
};

#ifdef __x86_64__
enum { PN_ALWAYS_READS_AHEAD = 0, PN_OVERLAPS_PASSES = 1 };
#else
enum { PN_ALWAYS_READS_AHEAD = 1, PN_OVERLAPS_PASSES = 0 }; // Arm has not been measured
#endif

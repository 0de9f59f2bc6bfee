// Each box meets only the kept boxes of its own class, so memory is linear, and no work is spent
// on the boxes that rank after the last one kept.
#include "yolo/nms.h"

#include <stdlib.h>

#include "platform/parallel.h"
#include "yolo/ranking.h"

enum { BATCH = 256 };

// A slot of an open-addressed table. Offset 0 of the pool is never a block, and marks a free slot.
typedef struct {
    int64_t class_id, first, last;
} chain;

typedef struct {
    const pn_suppress_args *args;
    const pn_overlap_kernels *kernels;
    int64_t box_bytes, block_bytes;
    chain *chains;
    int table_bits;
    char *pool;
    int64_t pool_used, pool_size, chain_count, kept;
    bool failed;
    // The batch in hand.
    double boxes[4 * BATCH];
    int64_t classes[BATCH];
    int64_t resume[BATCH]; // the block to go on from, 0 for the first, or PN_SUPPRESSED
} suppressor;

static chain *chain_of(const suppressor *self, int64_t class_id) {
    uint64_t slot = (uint64_t)class_id * 0x9E3779B97F4A7C15u >> (64 - self->table_bits);
    while (self->chains[slot].first && self->chains[slot].class_id != class_id)
        slot = (slot + 1) & ((UINT64_C(1) << self->table_bits) - 1);
    return &self->chains[slot];
}

static const char *box_at(const suppressor *self, int64_t i) {
    return (const char *)self->boxes + i * self->box_bytes;
}

static int64_t test_box(const suppressor *self, int64_t i, const chain *own) {
    int64_t from = self->resume[i] ? self->resume[i] : own->first;
    if (from <= 0) return from;
    return self->kernels->test(self->pool, from, box_at(self, i), self->args->iou_threshold);
}

static void test_against_earlier_batches(void *context, int64_t begin, int64_t end, int thread) {
    suppressor *self = context;
    (void)thread;
    for (int64_t i = begin; i < end; i++)
        self->resume[i] = test_box(self, i, chain_of(self, self->classes[i]));
}

static pn_block *block_at(const suppressor *self, int64_t offset) {
    return (pn_block *)(self->pool + offset);
}

static bool add_block(suppressor *self, chain *own, int64_t class_id) {
    int64_t block = self->pool_used;
    if (block + self->block_bytes > self->pool_size) {
        int64_t size = pn_max(2 * self->pool_size, 32 * self->block_bytes);
        char *pool = aligned_alloc(sizeof(pn_block), (size_t)size);
        if (!pool) return false;
        if (self->pool) memcpy(pool, self->pool, (size_t)block);
        free(self->pool);
        self->pool = pool, self->pool_size = size;
    }
    self->pool_used += self->block_bytes;
    memset(self->pool + block, 0, (size_t)self->block_bytes);
    if (own->first) {
        block_at(self, own->last)->next = block;
    } else {
        own->class_id = class_id, own->first = block;
        self->chain_count++;
    }
    own->last = block;
    return true;
}

static bool settle_batch(suppressor *self, const pn_ranked *items, int64_t count) {
    const pn_suppress_args *args = self->args;
    args->fetch(args->context, items, count, self->boxes, self->classes);
    memset(self->resume, 0, sizeof *self->resume * (size_t)count);

    // Tests against earlier batches are independent of each other, and most of the work.
    int64_t bytes = count * (self->pool_used / pn_max(1, self->chain_count));
    int threads = args->threaded ? pn_threads_for(count, bytes) : 1;
    if (threads > 1) pn_parallel_for(count, threads, test_against_earlier_batches, self);

    for (int64_t i = 0; i < count; i++) {
        chain *own = chain_of(self, self->classes[i]);
        if (test_box(self, i, own) == PN_SUPPRESSED) continue;
        if (!own->first || block_at(self, own->last)->used == PN_BLOCK_BOXES) {
            self->failed = !add_block(self, own, self->classes[i]);
            if (self->failed) return false;
        }
        self->kernels->append(block_at(self, own->last), box_at(self, i));
        if (args->kept_boxes)
            memcpy((char *)args->kept_boxes + self->kept * self->box_bytes, box_at(self, i),
                   (size_t)self->box_bytes);
        args->items[self->kept++] = items[i];
        if (self->kept == args->max_kept) return false;
    }
    return true;
}

static bool take(void *context, const pn_ranked *items, int64_t count) {
    suppressor *self = context;
    for (int64_t done = 0, size; done < count; done += size) {
        int64_t wanted = pn_max(16, self->args->max_kept - self->kept);
        size = pn_min(pn_min(BATCH, wanted), count - done);
        if (!settle_batch(self, items + done, size)) return false;
    }
    return true;
}

int64_t pn_suppress(const pn_suppress_args *args) {
    int64_t most_kept = pn_min(args->count, args->max_kept);
    if (most_kept == 0) return 0;

    suppressor self; // not initialised as a whole, as the batch is large
    self.args = args;
    self.kernels = args->real == PN_F64 ? PN_KERNEL(pn_overlap_f64) : PN_KERNEL(pn_overlap_f32);
    self.box_bytes = 4 * pn_size(args->real);
    self.block_bytes = (int64_t)sizeof(pn_block) + 5 * PN_BLOCK_BOXES * pn_size(args->real);
    self.table_bits = 65 - __builtin_clzll((uint64_t)pn_min(most_kept, args->max_classes));
    self.chains = calloc((size_t)1 << self.table_bits, sizeof(chain));
    self.pool = NULL;
    self.pool_used = sizeof(pn_block);
    self.pool_size = self.chain_count = self.kept = 0;

    pn_ranked *spare = malloc(sizeof *spare * (size_t)args->count);
    self.failed = !spare || !self.chains;
    if (!self.failed) pn_rank(args->items, spare, args->count, take, &self);
    free(spare), free(self.chains), free(self.pool);
    return self.failed ? -1 : self.kept;
}

static void fetch_given(const void *context, const pn_ranked *items, int64_t count, void *boxes,
                        int64_t *classes) {
    const pn_nms_args *args = context;
    for (int64_t i = 0; i < count; i++) {
        int64_t index = items[i].index;
        if (args->box_dtype == PN_F64)
            memcpy((double *)boxes + 4 * i, (const double *)args->boxes + 4 * index, 32);
        else
            memcpy((float *)boxes + 4 * i, (const float *)args->boxes + 4 * index, 16);
        classes[i] = args->class_ids ? args->class_ids[index] : 0;
    }
}

int64_t pn_nms(const pn_nms_args *args, int64_t *kept) {
    pn_ranked *items = malloc(sizeof *items * (size_t)pn_max(1, args->count));
    if (!items) return -1;
    int64_t count = 0;
    for (int64_t i = 0; i < args->count; i++) {
        double score = args->score_dtype == PN_F64 ? ((const double *)args->scores)[i]
                                                   : ((const float *)args->scores)[i];
        if (score == score) items[count++] = (pn_ranked){pn_key_of_score(score), i};
    }
    count = pn_suppress(&(pn_suppress_args){
        .items = items,
        .count = count,
        .max_kept = args->max_kept,
        .max_classes = args->class_ids ? count : 1,
        .real = args->box_dtype,
        .iou_threshold = args->iou_threshold,
        .fetch = fetch_given,
        .context = args,
        .threaded = true,
    });
    for (int64_t i = 0; i < count; i++) kept[i] = items[i].index;
    free(items);
    return count;
}

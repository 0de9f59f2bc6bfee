// The C API of the CUDA back end. Arrays are device memory, aligned to their element's size;
// nests, `initial` and `anchor_sizes` are as on the CPU unless said otherwise.
#pragma once

#include <stddef.h>

#include "yolo/api.h"

#ifdef __cplusplus
extern "C" {
#endif

// Every function returns 0, a cudaError_t, or this.
enum { PN_CUDA_NEEDS_WORKSPACE = -1 };

// The most loops that a nest may have: it travels in a kernel's arguments.
enum { PN_CUDA_MAX_LOOPS = 26 };

// Where work is queued. Calls leave the thread's current device as they found it.
typedef struct {
    int device;
    void *stream;
} pn_cuda_queue;

// Scratch memory, aligned to 16 bytes. A call that needs more than `bytes` queues nothing, stores
// what it needs there and returns PN_CUDA_NEEDS_WORKSPACE.
typedef struct {
    void *data;
    size_t bytes;
} pn_cuda_workspace;

// ---- These only queue kernels: they never wait or allocate, so a graph can capture them ----

// Weight and bias may have any float type, so that half-precision models need no conversion.
int pn_cuda_norm(const pn_norm_args *args, pn_dtype weight_dtype, pn_dtype bias_dtype,
                 pn_cuda_queue queue, pn_cuda_workspace *workspace);

// `initial` is host memory, and `partials` serves PN_MOMENTS alone. Where the CPU would return
// PN_NOTHING_SELECTED, the device byte `nothing_selected` (which may be NULL) becomes 1.
int pn_cuda_reduce(const pn_reduce_args *args, uint8_t *nothing_selected, pn_cuda_queue queue,
                   pn_cuda_workspace *workspace);

// `anchor_sizes` is device memory.
int pn_cuda_region(const pn_region_args *args, pn_cuda_queue queue);

// Carries host bytes to the device inside kernel arguments, a few kilobytes a launch.
int pn_cuda_embed(void *to, const void *from, size_t bytes, pn_cuda_queue queue);

// ---- Devices and memory ----

int pn_cuda_device_count(int *count);
int pn_cuda_current_device(int *device);
int pn_cuda_is_capturing(pn_cuda_queue queue, bool *capturing);
int pn_cuda_allocate(void **data, size_t bytes, int device);
int pn_cuda_free(void *data);
// Copies in either direction after the queue's earlier work, and waits for the copy.
int pn_cuda_copy(void *to, const void *from, size_t bytes, pn_cuda_queue queue);

bool pn_cuda_is_out_of_memory(int status);
const char *pn_cuda_error_name(int status);
const char *pn_cuda_error_text(int status);

#ifdef __cplusplus
}
#endif

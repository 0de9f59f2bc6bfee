// Stands in for CUDA's header of this name, so that a host compiler can build the .cu files.
// The runtime's functions keep the toolkit's own declarations; runtime.cpp defines them.
#pragma once

#include <cuda_runtime_api.h>
#include <vector_functions.h>

#include <cmath>
#include <cstdint>
#include <cstring>

#undef __forceinline__
#undef __grid_constant__
#undef __launch_bounds__
#undef __shared__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(...)
#define __noinline__
#define __shared__

extern uint3 threadIdx, blockIdx;
extern dim3 blockDim, gridDim;

namespace emulation {

// Everything that running a kernel takes, in a form that can be queued and replayed.
struct Launch {
    void (*call)(const Launch &);
    const void *kernel, *args;
    size_t args_bytes, blocks, threads, shared_bytes;
};

cudaError_t launch(const Launch &launch, cudaStream_t stream);
void barrier(const char *file, int line);
// Offers a word to the warp, waits for the other lanes, and returns all 32.
const uint64_t *exchange(unsigned mask, uint64_t word);
void copy_later(void *to, const void *from, size_t bytes);
void finish_copies();

} // namespace emulation

#define __syncthreads() emulation::barrier(__FILE__, __LINE__)

template <class Word> Word __shfl_xor_sync(unsigned mask, Word word, int distance) {
    return Word(emulation::exchange(mask, word)[threadIdx.x % 32 ^ distance]);
}

inline bool __any_sync(unsigned mask, bool predicate) {
    const uint64_t *votes = emulation::exchange(mask, predicate);
    for (int lane = 0; lane < 32; lane++)
        if (votes[lane]) return true;
    return false;
}

inline int __popc(uint32_t bits) { return __builtin_popcount(bits); }
inline int __ffsll(uint64_t bits) { return __builtin_ffsll(bits); }
inline int __clzll(uint64_t bits) { return __builtin_clzll(bits); }
inline uint32_t __umulhi(uint32_t a, uint32_t b) { return uint64_t(a) * b >> 32; }
inline int __popcll(uint64_t bits) { return __builtin_popcountll(bits); }
inline uint64_t __umul64hi(uint64_t a, uint64_t b) { return (unsigned __int128)a * b >> 64; }
inline float __fdividef(float a, float b) { return std::fabs(b) > 0x1p126f ? a * 0 : a * (1 / b); }

template <class Args>
cudaError_t cudaFuncSetAttribute(void (*kernel)(Args), cudaFuncAttribute attribute, int value) {
    return cudaFuncSetAttribute(reinterpret_cast<const void *>(kernel), attribute, value);
}

template <class Args>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t *config, void (*kernel)(Args),
                               const Args &args) {
    const auto call = [](const emulation::Launch &launch) {
        reinterpret_cast<void (*)(Args)>(launch.kernel)(*static_cast<const Args *>(launch.args));
    };
    return emulation::launch({call, reinterpret_cast<const void *>(kernel), &args, sizeof args,
                              config->gridDim.x, config->blockDim.x, config->dynamicSmemBytes},
                             config->stream);
}

// Runs a kernel on the CPU. Each CUDA thread is a fiber, which yields at shuffles and barriers.
// A warp runs as far ahead of the others as barriers let it, so a missing one shows.
#include <cuda_runtime.h>

#include <sanitizer/asan_interface.h>

#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <string>
#include <vector>

uint3 threadIdx, blockIdx;
dim3 blockDim, gridDim;

namespace pn {
uint4 dynamic_shared[(256 << 10) / sizeof(uint4)];
}

// Pushes the callee-saved registers, stores the stack pointer in `from`, and resumes `to`.
extern "C" void switch_stacks(void **from, void *to);
#if defined(__x86_64__)
constexpr int kSavedWords = 8, kReturnWord = 6;
asm(R"(.text
.hidden switch_stacks
switch_stacks:
    .irp r, rbp, rbx, r12, r13, r14, r15
    push %\r
    .endr
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    .irp r, r15, r14, r13, r12, rbx, rbp
    pop %\r
    .endr
    pop %rax
    jmp *%rax)");
#elif defined(__aarch64__)
constexpr int kSavedWords = 20, kReturnWord = 0;
asm(R"(.text
.hidden switch_stacks
switch_stacks:
    .irp pair, "d8, d9", "d10, d11", "d12, d13", "d14, d15", "x19, x20", "x21, x22", "x23, x24", "x25, x26", "x27, x28", "x30, x29"
    stp \pair, [sp, -16]!
    .endr
    mov x2, sp
    str x2, [x0]
    mov sp, x1
    .irp pair, "x30, x29", "x27, x28", "x25, x26", "x23, x24", "x21, x22", "x19, x20", "d14, d15", "d12, d13", "d10, d11", "d8, d9"
    ldp \pair, [sp], 16
    .endr
    ret)");
#endif

namespace emulation {
namespace {

constexpr int kWarp = 32, kMaxThreads = 1024;
// A kernel's arguments take up to 32 KB, and under ASan the stack holds them twice.
constexpr int kStackWords = (128 << 10) / sizeof(void *) + 24;

enum class State { kDone, kReady, kAtShuffle, kAtBarrier };

struct Copy {
    void *to;
    const void *from;
    size_t bytes;
};

struct Fiber {
    void *stack_pointer;
    State state;
    std::vector<Copy> copies;
};

Fiber fibers[kMaxThreads];
alignas(16) void *stacks[kMaxThreads][kStackWords];
void *scheduler;
const Launch *running;
// Two rounds of a warp's words: early lanes offer the next while late ones still read this one.
uint64_t offers[2][kWarp];
int round;
std::string removed_barrier;

[[noreturn]] void fail(const char *what) {
    fprintf(stderr, "CUDA emulation: %s in block %u\n", what, blockIdx.x);
    abort();
}

void yield(State state) {
    Fiber &fiber = fibers[threadIdx.x];
    fiber.state = state;
    switch_stacks(&fiber.stack_pointer, scheduler);
}

void fiber_main() {
    for (;;) {
        running->call(*running);
        yield(State::kDone);
    }
}

// Until every lane has finished or reached a barrier. Returns whether any is at a barrier.
bool run_warp(unsigned first) {
    for (;; round ^= 1) {
        int shuffling = 0, waiting = 0;
        for (threadIdx.x = first; threadIdx.x < first + kWarp; threadIdx.x++) {
            Fiber &fiber = fibers[threadIdx.x];
            if (fiber.state != State::kDone) switch_stacks(&scheduler, fiber.stack_pointer);
            shuffling += fiber.state == State::kAtShuffle;
            waiting += fiber.state == State::kAtBarrier;
        }
        if (shuffling == 0) return waiting > 0;
        if (shuffling < kWarp) fail("only part of a warp reached a shuffle");
    }
}

void run_block() {
    memset(pn::dynamic_shared, 0xff, running->shared_bytes); // NaN in every float type
    for (unsigned i = 0; i < blockDim.x; i++) {
        if (!fibers[i].stack_pointer) {
            void **saved = stacks[i] + kStackWords - kSavedWords;
            saved[kReturnWord] = reinterpret_cast<void *>(fiber_main);
            fibers[i].stack_pointer = saved;
        }
        fibers[i].state = State::kReady;
    }
    const unsigned warps = blockDim.x / kWarp;
    for (unsigned waiting = warps; waiting > 0;) {
        waiting = 0;
        for (unsigned i = 0; i < warps; i++) // odd blocks start from their last warp
            waiting += run_warp((blockIdx.x % 2 ? warps - 1 - i : i) * kWarp);
        if (waiting > 0 && waiting < warps) fail("only part of a block reached a barrier");
    }
}

} // namespace

void barrier(const char *file, int line) {
    if (removed_barrier.empty() ||
        removed_barrier != strrchr(file, '/') + 1 + (":" + std::to_string(line)))
        yield(State::kAtBarrier);
}

const uint64_t *exchange(unsigned mask, uint64_t word) {
    if (mask != 0xffffffff) fail("a shuffle names part of a warp");
    uint64_t *words = offers[round];
    words[threadIdx.x % kWarp] = word;
    yield(State::kAtShuffle);
    return words;
}

void copy_later(void *to, const void *from, size_t bytes) {
    if (uintptr_t(to) % bytes || uintptr_t(from) % bytes) fail("a misaligned asynchronous copy");
    fibers[threadIdx.x].copies.push_back({to, from, bytes});
}

void finish_copies() {
    for (const Copy &copy : fibers[threadIdx.x].copies) memcpy(copy.to, copy.from, copy.bytes);
    fibers[threadIdx.x].copies.clear();
}

} // namespace emulation

// Runs blocks first, first + 1, ... below last.
extern "C" void emulation_run(const emulation::Launch *launch, unsigned first, unsigned last) {
    static std::mutex one_kernel_at_a_time;
    const std::lock_guard lock(one_kernel_at_a_time);
    emulation::running = launch;
    gridDim = dim3(launch->blocks), blockDim = dim3(launch->threads);
    char *unused = reinterpret_cast<char *>(pn::dynamic_shared) + launch->shared_bytes;
    [[maybe_unused]] const size_t unused_bytes = sizeof pn::dynamic_shared - launch->shared_bytes;
    ASAN_POISON_MEMORY_REGION(unused, unused_bytes);
    for (blockIdx.x = first; blockIdx.x < last; blockIdx.x++) emulation::run_block();
    ASAN_UNPOISON_MEMORY_REGION(unused, unused_bytes);
}

// Makes the barrier at "file:line" do nothing, or with "" restores it.
extern "C" void emulation_remove_barrier(const char *where) { emulation::removed_barrier = where; }

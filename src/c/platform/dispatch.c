#include "platform/dispatch.h"

#include <string.h>

#include "pynorm.h"

#if defined(__x86_64__)
#include <cpuid.h>
static const char simd_name[] = "avx2";
static bool cpu_has_simd(void) {
    unsigned eax, ebx, ecx, edx;
    __builtin_cpu_init();
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
           __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
}
#elif defined(__aarch64__)
#include <sys/auxv.h>
static const char simd_name[] = "neon";
static bool cpu_has_simd(void) { return true; } // the AArch64 ABI requires it
#else
static const char simd_name[] = "";
static bool cpu_has_simd(void) { return false; }
#endif

bool pn_simd_is_active, pn_dot_is_active;

static void activate(bool simd) {
    pn_simd_is_active = simd;
#ifdef __aarch64__
    pn_dot_is_active = simd && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP);
#endif
}

__attribute__((constructor)) static void choose_isa(void) { activate(cpu_has_simd()); }

const char *pn_isa(void) { return pn_simd_is_active ? simd_name : "scalar"; }

bool pn_set_isa(const char *name) {
    bool simd = strcmp(name, simd_name) == 0 && cpu_has_simd();
    if (!simd && strcmp(name, "scalar") != 0) return false;
    activate(simd);
    return true;
}

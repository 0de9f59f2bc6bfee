// Finds which columns of the kernel table this CPU can run.
#include "platform/dispatch.h"

#include <string.h>

#include "pynorm.h"

#if defined(__x86_64__)
#include <cpuid.h>

static const char *const names[PN_ISA_COUNT] = {"scalar", "avx2", "avx512", "avx512"};

static bool has_all(unsigned features, unsigned wanted) { return (features & wanted) == wanted; }

static pn_isa_column best_column(void) {
    enum { YMM_STATE = 0x06, ZMM_STATE = 0xe6 };
    unsigned eax, ebx, ecx, edx, saved_state;
    if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || !has_all(ecx, bit_OSXSAVE | bit_FMA | bit_F16C))
        return PN_ISA_SCALAR;
    // Registers are usable only if the operating system saves them.
    __asm__("xgetbv" : "=a"(saved_state), "=d"(edx) : "c"(0));
    if (!has_all(saved_state, YMM_STATE) || !__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) ||
        !has_all(ebx, bit_AVX2))
        return PN_ISA_SCALAR;
    if (!has_all(saved_state, ZMM_STATE) ||
        !has_all(ebx, bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL | bit_BMI2))
        return PN_ISA_BASE;
    return has_all(ecx, bit_AVX512VNNI) ? PN_ISA_DOT : PN_ISA_WIDE;
}

// VBMI2 came with Ice Lake and Zen 4, the first cores to keep their clock.
static pn_isa_column light_column(pn_isa_column best) {
    unsigned eax, ebx, ecx = 0, edx;
    __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx);
    return best > PN_ISA_BASE && !has_all(ecx, bit_AVX512VBMI2) ? PN_ISA_BASE : best;
}

#elif defined(__aarch64__)
// The AArch64 ABI requires NEON. Dot products came with Armv8.2, and count as part of it here.
static const char *const names[PN_ISA_COUNT] = {"scalar", "neon", "neon", "neon"};

#if defined(__APPLE__)
static pn_isa_column best_column(void) { return PN_ISA_DOT; } // every Mac has them
#elif defined(__linux__)
#include <sys/auxv.h>
static pn_isa_column best_column(void) {
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? PN_ISA_DOT : PN_ISA_BASE;
}
#else
static pn_isa_column best_column(void) { return PN_ISA_BASE; }
#endif

#else
static const char *const names[PN_ISA_COUNT] = {"scalar"};
static pn_isa_column best_column(void) { return PN_ISA_SCALAR; }
#endif

#ifndef __x86_64__
static pn_isa_column light_column(pn_isa_column best) { return best; }
#endif

pn_isa_column pn_active_isa, pn_light_isa;
static pn_isa_column best; // asked once, since a virtual machine takes microseconds to answer

__attribute__((constructor)) static void choose_isa(void) {
    pn_active_isa = best = best_column();
    pn_light_isa = light_column(best);
}

const char *pn_isa(void) { return names[pn_active_isa]; }

const char *pn_usable_isa(int rank) {
    for (int column = (int)best; column >= 0; column--) {
        bool is_repeated = column > 0 && strcmp(names[column], names[column - 1]) == 0;
        if (!is_repeated && rank-- == 0) return names[column];
    }
    return NULL;
}

bool pn_set_isa(const char *name) {
    for (int column = (int)best; column >= 0; column--) {
        if (strcmp(name, names[column]) != 0) continue;
        pn_active_isa = pn_light_isa = (pn_isa_column)column;
        return true;
    }
    return false;
}

// The table of kernels. Each declaration below adds a row, and each instruction set is a column,
// one of which is chosen when the library loads.
//
// Every file in a kernels/ folder is compiled as plain C and for AVX2 or NEON. One that gains from
// AVX-512, or from dot products of integers, asks the build for more copies with the line
// "Also compiled for: avx512" or "...: avx512_dot neon_dot", and declares its rows to match.
#pragma once

#include <stdbool.h>

#define PN_PASTE_(a, b) a##b
#define PN_PASTE(a, b) PN_PASTE_(a, b)

// Plain C; AVX2 or NEON; AVX-512; AVX-512 or NEON with dot products.
typedef enum { PN_ISA_SCALAR, PN_ISA_BASE, PN_ISA_WIDE, PN_ISA_DOT, PN_ISA_COUNT } pn_isa_column;
extern pn_isa_column pn_active_isa;
// The column for light kernels, which memory binds. It differs on Skylake and Cascade Lake, which
// lower their clock for 512-bit instructions: only heavier arithmetic wins that back.
extern pn_isa_column pn_light_isa;

// The names that pn_set_isa accepts on this CPU, the fastest at rank 0; NULL past the last.
const char *pn_usable_isa(int rank);

#define PN_ROW_OF(type, name, base, wide, dot)                                                     \
    extern type name##_scalar, name##_##base, name##_##wide, name##_##dot;                         \
    static type *const name##_row[PN_ISA_COUNT]                                                    \
        __attribute__((unused)) = {&name##_scalar, &name##_##base, &name##_##wide, &name##_##dot}

// These declare a function or table: with no further copy, with one for AVX-512, and with one for
// dot products.
#if defined(__x86_64__)
#define PN_DECLARE_KERNEL(type, name) PN_ROW_OF(type, name, avx2, avx2, avx2)
#define PN_DECLARE_WIDE_KERNEL(type, name) PN_ROW_OF(type, name, avx2, avx512, avx512)
#define PN_DECLARE_DOT_KERNEL(type, name) PN_ROW_OF(type, name, avx2, avx2, avx512_dot)
#elif defined(__aarch64__)
#define PN_DECLARE_KERNEL(type, name) PN_ROW_OF(type, name, neon, neon, neon)
#define PN_DECLARE_WIDE_KERNEL PN_DECLARE_KERNEL
#define PN_DECLARE_DOT_KERNEL(type, name) PN_ROW_OF(type, name, neon, neon, neon_dot)
#else
#define PN_DECLARE_KERNEL(type, name) PN_ROW_OF(type, name, scalar, scalar, scalar)
#define PN_DECLARE_WIDE_KERNEL PN_DECLARE_KERNEL
#define PN_DECLARE_DOT_KERNEL PN_DECLARE_KERNEL
#endif

// The name of the copy being compiled.
#define PN_DEFINE_KERNEL(name) PN_PASTE(name, PN_KERNEL_SUFFIX)
// The copy for the active instruction set: a pointer to the function or table.
#define PN_KERNEL(name) (name##_row[pn_active_isa])
// The same for a kernel that has a copy per precision, PN_F32 or PN_F64; and for a light one.
#define PN_REAL_KERNEL_IN(column, name, precision)                                                 \
    ((precision) == PN_F32 ? name##_f32_row : name##_f64_row)[column]
#define PN_REAL_KERNEL(name, precision) PN_REAL_KERNEL_IN(pn_active_isa, name, precision)
#define PN_LIGHT_KERNEL(name, precision) PN_REAL_KERNEL_IN(pn_light_isa, name, precision)

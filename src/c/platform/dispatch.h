// The table of kernels. Each declaration below adds a row, and each instruction set is a column,
// one of which is chosen when the library loads.
//
// Every file in a kernels/ folder is compiled as plain C and for AVX2 or NEON. One that gains from
// AVX-512, or from Arm's dot products, asks the build for more copies with a line such as
// "Also compiled for: avx512 neon_dot", and its rows name them.
#pragma once

#include <stdbool.h>

#define PN_PASTE_(a, b) a##b
#define PN_PASTE(a, b) PN_PASTE_(a, b)

// Plain C; AVX2 or NEON; AVX-512 or NEON with dot products.
typedef enum { PN_ISA_SCALAR, PN_ISA_BASE, PN_ISA_EXTENDED, PN_ISA_COUNT } pn_isa_column;
extern pn_isa_column pn_active_isa;

// The names that pn_set_isa accepts on this CPU, the fastest at rank 0; NULL past the last.
const char *pn_usable_isa(int rank);

#define PN_ROW_OF(type, name, base, extended)                                                      \
    extern type name##_scalar, name##_##base, name##_##extended;                                   \
    static type *const name##_row[PN_ISA_COUNT]                                                    \
        __attribute__((unused)) = {&name##_scalar, &name##_##base, &name##_##extended}

// Declares a function or table, and which of its copies serves each extended instruction set.
#if defined(__x86_64__)
#define PN_DECLARE_KERNEL_ROW(type, name, on_avx512, on_neon_dot)                                  \
    PN_ROW_OF(type, name, avx2, on_avx512)
#elif defined(__aarch64__)
#define PN_DECLARE_KERNEL_ROW(type, name, on_avx512, on_neon_dot)                                  \
    PN_ROW_OF(type, name, neon, on_neon_dot)
#else
#define PN_DECLARE_KERNEL_ROW(type, name, on_avx512, on_neon_dot)                                  \
    PN_ROW_OF(type, name, scalar, scalar)
#endif

// The usual rows: without a copy for AVX-512, and with one.
#define PN_DECLARE_KERNEL(type, name) PN_DECLARE_KERNEL_ROW(type, name, avx2, neon)
#define PN_DECLARE_WIDE_KERNEL(type, name) PN_DECLARE_KERNEL_ROW(type, name, avx512, neon)

// The name of the copy being compiled.
#define PN_DEFINE_KERNEL(name) PN_PASTE(name, PN_KERNEL_SUFFIX)
// The copy for the active instruction set: a pointer to the function or table.
#define PN_KERNEL(name) (name##_row[pn_active_isa])
// The same for a kernel that has a copy per precision, PN_F32 or PN_F64.
#define PN_REAL_KERNEL(name, precision)                                                            \
    ((precision) == PN_F32 ? PN_KERNEL(name##_f32) : PN_KERNEL(name##_f64))

// Every file in kernels/ is compiled once per instruction set. These macros name the copies.
#pragma once

#include <stdbool.h>

#define PN_PASTE_(a, b) a##b
#define PN_PASTE(a, b) PN_PASTE_(a, b)

extern bool pn_simd_is_active;
extern bool pn_dot_is_active; // NEON, with the dot products of Armv8.2

// Declares every copy of a function or table: PN_DECLARE_KERNEL(pn_fold_kernel, pn_extremes);
#define PN_DECLARE_KERNEL(type, name) extern type name##_scalar, name##_simd
// The name of the copy being compiled.
#define PN_DEFINE_KERNEL(name) PN_PASTE(name, PN_KERNEL_SUFFIX)
// The copy for the active instruction set: a pointer to the function or table.
#define PN_KERNEL(name) (pn_simd_is_active ? &name##_simd : &name##_scalar)
// The same for a kernel that has a copy per precision, PN_F32 or PN_F64.
#define PN_REAL_KERNEL(name, precision)                                                            \
    ((precision) == PN_F32 ? PN_KERNEL(name##_f32) : PN_KERNEL(name##_f64))

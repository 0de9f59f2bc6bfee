// More of the vocabulary, for kernels that sort and select. scalar_sort.h defines each word.
#pragma once

#include "simd/scan.h"

#if defined(PN_AVX512)
#include "simd/avx512_sort.h"
#elif defined(__AVX2__) && !defined(PN_SCALAR)
#include "simd/avx2_sort.h"
#elif defined(__aarch64__) && !defined(PN_SCALAR)
#include "simd/neon_sort.h"
#else
#include "simd/scalar_sort.h"
#endif

// Goes before a loop over an array of vectors, which stays in registers only once it is unrolled.
#ifdef PN_SCALAR
#define UNROLLED
#else
#define UNROLLED _Pragma("GCC unroll 16")
#endif

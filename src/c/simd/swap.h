// More of the vocabulary, for data in the other byte order. scalar_swap.h defines the word.
#pragma once

#include "simd/simd.h"

#if defined(PN_AVX512)
#include "simd/avx512_swap.h"
#elif defined(__AVX2__) && !defined(PN_SCALAR)
#include "simd/avx2_swap.h"
#elif defined(__aarch64__) && !defined(PN_SCALAR)
#include "simd/neon_swap.h"
#else
#include "simd/scalar_swap.h"
#endif

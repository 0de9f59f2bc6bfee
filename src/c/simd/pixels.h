// More of the vocabulary, for kernels that work on 8-bit pixels. scalar_pixels.h defines each word.
#pragma once

#include "simd/simd.h"

#if defined(__AVX2__) && !defined(PN_SCALAR)
#include "simd/avx2_pixels.h"
#elif defined(__aarch64__) && !defined(PN_SCALAR)
#include "simd/neon_pixels.h"
#else
#include "simd/scalar_pixels.h"
#endif

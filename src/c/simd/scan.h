// More of the vocabulary, for kernels that search and rearrange. scalar_scan.h defines each word.
#pragma once

#include "simd/simd.h"

#if defined(PN_AVX512)
#include "simd/avx512_scan.h"
#elif defined(__AVX2__) && !defined(PN_SCALAR)
#include "simd/avx2_scan.h"
#elif defined(__aarch64__) && !defined(PN_SCALAR)
#include "simd/neon_scan.h"
#else
#include "simd/scalar_scan.h"
#endif

#define v_raise(top, v) BY_TYPE(top, raise)(top, v)
#define v_first(v) BY_TYPE(v, first)(v)
#define v_slide_down(v, bytes) BY_TYPE(v, from_bits)(vi_slide_down(v_bits(v), bytes))

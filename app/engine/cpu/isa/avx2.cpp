// x86-64 with AVX2, FMA and F16C.
#include <immintrin.h>

#define KFLASH_LANES 8
#include "vectors.h"

namespace kflash {
namespace {

constexpr int kTileVectors = 2, kPanelRows = 6, kFloatRows = 3;
constexpr int kNibbleCentre = 8, kByteCentre = 128;

KFLASH_INLINE Floats fma(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
KFLASH_INLINE Floats from_f16(Halves x) { return _mm256_cvtph_ps((__m128i)x); }
KFLASH_INLINE Halves to_f16(Floats x) { return (Halves)_mm256_cvtps_ph(x, 0); }
KFLASH_INLINE Words extend(Halves x) { return (Words)_mm256_cvtepu16_epi32((__m128i)x); }

KFLASH_INLINE float largest(Floats x) {
  x = max(x, _mm256_permute2f128_ps(x, x, 1));
  x = max(x, _mm256_permute_ps(x, 0x4E));
  return x[0] > x[1] ? x[0] : x[1];
}

KFLASH_INLINE float total(Floats x) {
  x += _mm256_permute2f128_ps(x, x, 1);
  x += _mm256_permute_ps(x, 0x4E);
  return x[0] + x[1];
}

KFLASH_INLINE Bytes to_bytes(Ints x) {
  __m128i shorts =
      _mm_packs_epi32(_mm256_castsi256_si128((__m256i)x), _mm256_extracti128_si256((__m256i)x, 1));
  return (Bytes)_mm_cvtsi128_si64(_mm_packs_epi16(shorts, shorts));
}

KFLASH_INLINE Ints add_pairs(__m256i shorts) {
  return (Ints)_mm256_madd_epi16(shorts, _mm256_set1_epi16(1));
}

template <int Bits>
KFLASH_INLINE Ints dot(Ints sums, Words weights, Ints x) {
  if constexpr (Bits == 4) {
    // Once centred, a block's sums fit in 16 bits: 32 products of at most 8 * 127.
    __m256i products = _mm256_maddubs_epi16((__m256i)weights, (__m256i)x);
    sums = (Ints)_mm256_add_epi16((__m256i)sums, products);
  } else if constexpr (Bits == 6) {
    sums += add_pairs(_mm256_maddubs_epi16((__m256i)weights, (__m256i)x));
  } else {
    // Two products of whole bytes would saturate, so centre the weights and move their signs.
    __m256i centred = (__m256i)(weights ^ 0x80808080u);
    __m256i signed_x = _mm256_sign_epi8((__m256i)x, centred);
    sums += add_pairs(_mm256_maddubs_epi16(_mm256_abs_epi8(centred), signed_x));
  }
  asm("" : "+x"(sums));  // or the compiler reorders the additions and runs out of registers
  return sums;
}

template <int Bits>
KFLASH_INLINE Ints finish_dot(Ints sums) {
  return Bits == 4 ? add_pairs((__m256i)sums) : sums;
}

}  // namespace
}  // namespace kflash

#include "kernels.h"

constinit const kflash::Isa kflash::kAvx2 = kflash::kernels("avx2");

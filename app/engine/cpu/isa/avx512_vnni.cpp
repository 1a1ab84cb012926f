// x86-64 with AVX-512 and its 8-bit dot product.
#include <immintrin.h>

#define KFLASH_LANES 16
#include "vectors.h"

namespace kflash {
namespace {

constexpr int kTileVectors = 2, kPanelRows = 12, kFloatRows = 6;
constexpr int kNibbleCentre = 0, kByteCentre = 0;

KFLASH_INLINE Floats fma(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
KFLASH_INLINE float largest(Floats x) { return _mm512_reduce_max_ps(x); }
KFLASH_INLINE float total(Floats x) { return _mm512_reduce_add_ps(x); }
KFLASH_INLINE Floats from_f16(Halves x) { return _mm512_cvtph_ps((__m256i)x); }
KFLASH_INLINE Halves to_f16(Floats x) { return (Halves)_mm512_cvtps_ph(x, 0); }
KFLASH_INLINE Words extend(Halves x) { return (Words)_mm512_cvtepu16_epi32((__m256i)x); }
KFLASH_INLINE Bytes to_bytes(Ints x) { return (Bytes)_mm512_cvtepi32_epi8((__m512i)x); }

template <int Bits>
KFLASH_INLINE Ints dot(Ints sums, Words weights, Ints x) {
  // With the intrinsic, GCC copies the sums to another register at every step.
  asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(weights), "v"(x));
  return sums;
}

template <int Bits>
KFLASH_INLINE Ints finish_dot(Ints sums) {
  return sums;
}

}  // namespace
}  // namespace kflash

#include "kernels.h"

constinit const kflash::Isa kflash::kAvx512Vnni = kflash::kernels("avx512-vnni");

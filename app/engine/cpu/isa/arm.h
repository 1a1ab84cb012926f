// The vector layer of AArch64 with the dot-product extension, less the size of its tiles.
#pragma once

#include <arm_neon.h>

#define KFLASH_LANES 4
#include "vectors.h"

namespace kflash {
namespace {

constexpr int kFloatRows = 5;
constexpr int kNibbleCentre = 0, kByteCentre = 128;

KFLASH_INLINE Floats fma(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
KFLASH_INLINE float largest(Floats x) { return vmaxvq_f32(x); }
KFLASH_INLINE float total(Floats x) { return vaddvq_f32(x); }
KFLASH_INLINE Floats from_f16(Halves x) { return vcvt_f32_f16((float16x4_t)x); }
KFLASH_INLINE Halves to_f16(Floats x) { return (Halves)vcvt_f16_f32(x); }
KFLASH_INLINE Words extend(Halves x) { return vmovl_u16(x); }
KFLASH_INLINE Bytes to_bytes(Ints x) { return __builtin_convertvector(x, Bytes); }

// The instructions take signed bytes.
template <int Bits>
KFLASH_INLINE int8x16_t signed_bytes(Words codes) {
  return (int8x16_t)(Bits == 8 ? codes ^ 0x80808080u : codes);
}

template <int Bits>
KFLASH_INLINE Ints dot(Ints sums, Words weights, Ints x) {
  return vdotq_s32(sums, signed_bytes<Bits>(weights), (int8x16_t)x);
}

template <int Bits>
KFLASH_INLINE Ints finish_dot(Ints sums) {
  return sums;
}

}  // namespace
}  // namespace kflash

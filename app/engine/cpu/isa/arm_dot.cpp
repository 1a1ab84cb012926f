// AArch64 with the dot-product extension.
#include <arm_neon.h>

#define KFLASH_LANES 4
#include "vectors.h"

namespace kflash {
namespace {

constexpr int kTileVectors = 4, kPanelRows = 4, kFloatRows = 5;
constexpr int kByteCentre = 128;

KFLASH_INLINE Floats fma(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
KFLASH_INLINE float largest(Floats x) { return vmaxvq_f32(x); }
KFLASH_INLINE float total(Floats x) { return vaddvq_f32(x); }
KFLASH_INLINE Floats from_f16(Halves x) { return vcvt_f32_f16((float16x4_t)x); }
KFLASH_INLINE Halves to_f16(Floats x) { return (Halves)vcvt_f16_f32(x); }
KFLASH_INLINE Words extend(Halves x) { return vmovl_u16(x); }
KFLASH_INLINE Bytes to_bytes(Ints x) { return __builtin_convertvector(x, Bytes); }

template <int Bits>
KFLASH_INLINE Ints dot(Ints sums, Words weights, Ints x) {
  if constexpr (Bits == 8) weights ^= 0x80808080u;  // the instruction takes signed bytes
  return vdotq_s32(sums, (int8x16_t)weights, (int8x16_t)x);
}

template <int Bits>
KFLASH_INLINE Ints finish_dot(Ints sums) {
  return sums;
}

}  // namespace
}  // namespace kflash

#include "kernels.h"

constinit const kflash::Isa kflash::kArmDot = kflash::kernels("arm-dot");

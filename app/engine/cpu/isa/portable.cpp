// Any little-endian CPU, through the compiler's generic vectors.
#define KFLASH_LANES 4
#include "vectors.h"

namespace kflash {
namespace {

constexpr int kTileVectors = 2, kPanelRows = 4, kFloatRows = 3;
constexpr int kNibbleCentre = 8, kByteCentre = 0;

typedef int16_t Shorts __attribute__((vector_size(4 * kLanes)));
typedef uint16_t Wrapping __attribute__((vector_size(4 * kLanes)));

// Moves an exponent between the biases of float32 and float16, subnormals included.
constexpr float kRebias = 0x1p112f;

KFLASH_INLINE Floats fma(Floats a, Floats b, Floats c) { return a * b + c; }
KFLASH_INLINE float total(Floats x) { return (x[0] + x[1]) + (x[2] + x[3]); }
KFLASH_INLINE Words extend(Halves x) { return __builtin_convertvector(x, Words); }
KFLASH_INLINE Bytes to_bytes(Ints x) { return __builtin_convertvector(x, Bytes); }

KFLASH_INLINE float largest(Floats x) {
  x = max(x, Floats{x[2], x[3], x[0], x[1]});
  return x[0] > x[1] ? x[0] : x[1];
}

// Both conversions are for finite values, which is all that weights and stores hold.
KFLASH_INLINE Floats from_f16(Halves x) {
  Words bits = extend(x);
  return (Floats)((bits & 0x8000) << 16 | (bits & 0x7FFF) << 13) * kRebias;
}

KFLASH_INLINE Halves to_f16(Floats x) {
  Words bits = (Words)(x * (1 / kRebias));
  Words rounded = ((bits & 0x7FFFFFFF) + 0xFFF + (bits >> 13 & 1)) >> 13;
  return __builtin_convertvector(rounded | (bits >> 16 & 0x8000), Halves);
}

KFLASH_INLINE Ints add_pairs(Shorts x) { return ((Ints)((Words)x << 16) >> 16) + ((Ints)x >> 16); }

template <int Bits>
KFLASH_INLINE Ints dot(Ints sums, Words weights, Ints x) {
  Shorts even = (Shorts)(weights & 0x00FF00FF) * ((Shorts)((Words)x << 8) >> 8);
  Shorts odd = (Shorts)(weights >> 8 & 0x00FF00FF) * ((Shorts)x >> 8);
  // Once centred, a 4-bit block's sums fit in 16 bits: 32 products of at most 8 * 127.
  if constexpr (Bits == 4) return (Ints)((Wrapping)sums + (Wrapping)(even + odd));
  return sums + add_pairs(even) + add_pairs(odd);
}

template <int Bits>
KFLASH_INLINE Ints finish_dot(Ints sums) {
  return Bits == 4 ? add_pairs((Shorts)sums) : sums;
}

}  // namespace
}  // namespace kflash

#include "kernels.h"

constinit const kflash::Isa kflash::kPortable = kflash::kernels("portable");

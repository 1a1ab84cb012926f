// AArch64 with 8-bit matrix products (i8mm). One instruction multiplies two rows by two channels
// over eight inputs, twice the work of a dot product. An odd row still takes dot products.
#include "arm.h"

#define KFLASH_PAIRS_ROWS

namespace kflash {
namespace {

constexpr int kTileVectors = 2, kPanelRows = 10;

// Eight inputs of rows `x` and `y`, whose codes are `first` and then `second`. Until
// `finish_pair`, `low` holds both rows' sums for channels 0 and 1, and `high` for 2 and 3.
template <int Bits>
KFLASH_INLINE void dot_pair(Ints& low, Ints& high, Words first, Words second, const char* x,
                            const char* y) {
  const int8x16_t rows = vcombine_s8(load<int8x8_t>(x), load<int8x8_t>(y));
  low = vmmlaq_s32(low, rows, signed_bytes<Bits>(vzip1q_u32(first, second)));
  high = vmmlaq_s32(high, rows, signed_bytes<Bits>(vzip2q_u32(first, second)));
}

// Gives each of the two rows its own four channels.
KFLASH_INLINE void finish_pair(Ints& low, Ints& high) {
  const int64x2_t a = (int64x2_t)low, b = (int64x2_t)high;
  low = (Ints)vzip1q_s64(a, b);
  high = (Ints)vzip2q_s64(a, b);
}

}  // namespace
}  // namespace kflash

#include "kernels.h"

constinit const kflash::Isa kflash::kArmI8mm = kflash::kernels("arm-i8mm");

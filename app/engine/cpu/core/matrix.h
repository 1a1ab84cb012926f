// Weights, rearranged so that each SIMD lane is one output channel.
#pragma once

#include <vector>

#include "machine.h"
#include "memory.h"

namespace kflash {

struct Format {
  int experts, outputs, inputs;  // a plain matrix is one expert
  int bits, group;               // both 0 if the weights are floats
  Float type;                    // of the scales and offsets, or of those floats

  // Longer blocks save a tenth of the arithmetic. Their coarser rounding is small beside that of
  // 4-bit or 6-bit weights, but not beside that of 8-bit ones.
  Rounding rounding() const { return {bits, group, bits < 8 && group >= 64 ? 64 : 32}; }
};

// Row-major arrays in MLX's affine format: weight = scale * code + offset.
struct Unpacked {
  const void *weights, *scales, *offsets;
  const float* bias;  // added to the outputs; may be null
};

class Matrix : public Format {
 public:
  Matrix(const Isa& isa, Arena& arena, const Format& format);
  void fill(Pool& pool, const Unpacked& source);

  const char* tile(int expert, int index) const {
    return data_.get() + (size_t(expert) * tiles + index) * tile_bytes;
  }
  const float* bias(int expert) const {
    return bias_.empty() ? nullptr : bias_.data() + size_t(expert) * outputs;
  }
  size_t nbytes() const { return tile_bytes * tiles * experts; }

  // One channel's weights as floats: an embedding's row.
  void read_channel(int channel, float* out) const;

  const int tiles;
  const size_t tile_bytes;

 private:
  void pack_channel(const Unpacked& source, size_t channel, char* tile, int lane) const;

  const Isa& isa_;
  Memory data_;
  std::vector<float> bias_;
};

}  // namespace kflash

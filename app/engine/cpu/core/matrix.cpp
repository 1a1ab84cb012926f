#include "matrix.h"

#include <cstring>

namespace kflash {
namespace {

size_t channel_bytes(const Format& format) {
  require(format.experts > 0 && format.outputs > 0 && format.inputs > 0, "an empty matrix");
  if (!format.bits) return size_t(format.inputs) * size_of(format.type);
  require(format.bits == 4 || format.bits == 8, "weights must have 4 or 8 bits");
  require(format.group == 32 || format.group == 64 || format.group == 128, "unknown group size");
  require(format.inputs % format.group == 0, "the inputs must be whole groups");
  return format.inputs / format.group * (2 * size_of(format.type) + format.group * format.bits / 8);
}

// Puts codes 0 to 3 in the low halves of the four bytes and codes 4 to 7 in the high halves, so
// that a mask gives four neighbours.
uint32_t interleave(uint32_t word) {
  auto spread = [](uint32_t codes) {
    codes = (codes | codes << 8) & 0x00FF00FF;
    return (codes | codes << 4) & 0x0F0F0F0F;
  };
  return spread(word & 0xFFFF) | spread(word >> 16) << 4;
}

void copy_float(char* to, const void* from, size_t index, Float type) {
  const char* source = static_cast<const char*>(from) + index * size_of(type);
  type == Float::f32 ? std::memcpy(to, source, 4) : std::memcpy(to, source, 2);
}

}  // namespace

Matrix::Matrix(const Isa& isa, Arena& arena, const Format& format)
    : Format(format),
      tiles(ceil_div(outputs, isa.tile)),
      tile_bytes(channel_bytes(format) * isa.tile),
      isa_(isa),
      data_(arena.take(nbytes())) {}

void Matrix::fill(Pool& pool, const Unpacked& source) {
  if (source.bias) bias_.assign(source.bias, source.bias + size_t(experts) * outputs);
  pool.each(experts * tiles, [&](int item) {
    const int first = item % tiles * isa_.tile;
    for (int lane = 0; lane < std::min(isa_.tile, outputs - first); ++lane) {
      size_t channel = size_t(item / tiles) * outputs + first + lane;
      pack_channel(source, channel, data_.get() + item * tile_bytes, lane);
    }
  });
}

void Matrix::pack_channel(const Unpacked& source, size_t channel, char* tile, int lane) const {
  const int width = isa_.tile, size = size_of(type);
  if (!bits) {
    for (int i = 0; i < inputs; ++i) {
      copy_float(tile + (size_t(i) * width + lane) * size, source.weights, channel * inputs + i,
                 type);
    }
    return;
  }
  const int groups = inputs / group, words = group * bits / 32;
  for (size_t index = channel * groups; index < (channel + 1) * groups; ++index) {
    copy_float(tile + lane * size, source.scales, index, type);
    copy_float(tile + (width + lane) * size, source.offsets, index, type);
    tile += 2 * width * size;
    const uint32_t* codes = static_cast<const uint32_t*>(source.weights) + index * words;
    for (int i = 0; i < words; ++i, tile += 4 * width) {
      uint32_t word = bits == 4 ? interleave(codes[i]) : codes[i];
      std::memcpy(tile + 4 * lane, &word, 4);
    }
  }
}

void Matrix::read_channel(int channel, float* out) const {
  const int width = isa_.tile, size = size_of(type), lane = channel % width;
  const char* at = tile(0, channel / width);
  auto next_float = [&] {
    float value;
    isa_.widen(at + lane * size, type, 1, &value);
    at += width * size;
    return value;
  };
  if (!bits) return void(std::generate_n(out, inputs, next_float));
  for (int start = 0; start < inputs; start += group) {
    const float scale = next_float(), offset = next_float();
    for (int i = 0; i < group * bits / 32; ++i, at += 4 * width) {
      for (int shift = 0; shift < 8; shift += bits) {
        for (int byte = 0; byte < 4; ++byte) {
          *out++ = scale * (uint8_t(at[4 * lane + byte]) >> shift & ((1 << bits) - 1)) + offset;
        }
      }
    }
  }
}

}  // namespace kflash

#include "matrix.h"

#include <cstring>

namespace kflash {
namespace {

size_t channel_bytes(const Format& format) {
  require(format.experts > 0 && format.outputs > 0 && format.inputs > 0, "an empty matrix");
  if (!format.bits) return size_t(format.inputs) * size_of(format.type);
  require(format.bits == 4 || format.bits == 6 || format.bits == 8, "unknown number of bits");
  require(format.group == 32 || format.group == 64 || format.group == 128, "unknown group size");
  require(format.inputs % format.group == 0, "the inputs must be whole groups");
  return format.inputs / format.group * (2 * size_of(format.type) + format.group * format.bits / 8);
}

// Turns 32 codes from MLX's order into that of `TileProduct`: `Bits` words, `stride` bytes apart.
template <int Bits>
void deal(const char* packed, char* out, int stride) {
  constexpr uint32_t kTwoCodes = (1 << 2 * Bits) - 1, kEvenCodes = ((1 << Bits) - 1) * 0x10001;
  uint32_t source[Bits + 1] = {}, words[Bits + 1] = {};
  std::memcpy(source, packed, 4 * Bits);
#pragma GCC unroll 8
  for (int step = 0; step < 8; ++step) {
    const int bit = 4 * step * Bits, word = step * Bits / 8, shift = step * Bits % 8;
    uint32_t codes = (source[bit / 32] | uint64_t(source[bit / 32 + 1]) << 32) >> bit % 32;
    codes = (codes & kTwoCodes) | (codes >> 2 * Bits & kTwoCodes) << 16;
    codes = (codes & kEvenCodes) | (codes >> Bits & kEvenCodes) << 8;
    const uint32_t here = in_each_byte(0xFF >> shift);
    words[word] |= (codes & here) << shift;
    if (shift + Bits > 8) words[word + 1] |= (codes & ~here) >> (8 - shift);
  }
  for (int word = 0; word < Bits; ++word) std::memcpy(out + word * stride, words + word, 4);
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
  const int groups = inputs / group;
  const char* codes = static_cast<const char*>(source.weights) + channel * inputs * bits / 8;
  for (size_t index = channel * groups; index < (channel + 1) * groups; ++index) {
    copy_float(tile + lane * size, source.scales, index, type);
    copy_float(tile + (width + lane) * size, source.offsets, index, type);
    tile += 2 * width * size;
    for (int i = 0; i < group; i += 32, codes += 4 * bits, tile += 4 * bits * width) {
      (bits == 4 ? deal<4> : bits == 6 ? deal<6> : deal<8>)(codes, tile + 4 * lane, 4 * width);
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
    for (int i = 0; i < group; ++i) {
      const int word = i / 4 * bits / 8, shift = i / 4 * bits % 8;
      const char* byte = at + 4 * (word * width + lane) + i % 4;
      const int both = uint8_t(*byte) | (shift + bits > 8 ? uint8_t(byte[4 * width]) << 8 : 0);
      *out++ = scale * (both >> shift & ((1 << bits) - 1)) + offset;
    }
    at += width * group * bits / 8;
  }
}

}  // namespace kflash

// The single-threaded kernels that each instruction set provides.
//
// Every kernel gives a row the same bits however many rows ride with it: a SIMD lane is always
// one output, and its terms are added in one fixed order.
#pragma once

#include <cstddef>
#include <cstdint>

namespace kflash {

enum class Float { f32, f16, bf16 };
using Half = uint16_t;

constexpr int kCacheLine = 64;
constexpr int kBlock = 32;

// Activations of one row, rounded to 8 bits.
struct Block {
  int8_t values[kBlock];
  float scale;
  float sum;  // of the rounded activations, from the start of the weights' group to here
};

// `Isa::tile` output channels of a quantized matrix, times a panel of rows.
struct TileProduct {
  const char* weights;  // for each group: its scales, its offsets, then [word][channel]
  int inputs, bits, group;
  Float scale_type;
  const Block* panel;  // [block][row]
  int rows;
  float* out;         // [row][channel]
  const char* ahead;  // weights to prefetch meanwhile
  int ahead_step;     // bytes of them for each block
};

// out[row][column] (+)= the sum over i of left[row][i] * right[i][column]
struct FloatProduct {
  const float* left;
  size_t left_stride;
  const char* right;  // [i][column]
  Float right_type;
  int rows, depth, columns;  // columns: a multiple of `Isa::lanes`
  float* out;
  size_t out_stride;
  bool resume;        // add to what `out` holds
  const char* ahead;  // as many bytes as `right` has, to prefetch meanwhile
};

struct Isa {
  const char* name;
  int lanes, tile, panel_rows;
  void (*round_row)(const float* x, int size, int group, Block* out, int out_stride);
  void (*tile_product)(const TileProduct&);
  void (*float_product)(const FloatProduct&);
  void (*add)(const float* a, const float* b, int size, float* out);
  void (*swiglu)(const float* gate, const float* x, int size, float* out);
  void (*gelu)(const float* x, int size, float* out);  // the tanh approximation
  void (*rms_norm)(const float* x, const float* weight, float eps, int size, float* out);
  // Exponentiates scores[begin, end) in place, zeroes the rest of the vectors that they touch,
  // and returns the factor that makes them, with the sink, add up to 1.
  float (*softmax)(float* scores, int begin, int end, float sink);
  void (*narrow)(const float* x, int size, Half* out);
  void (*widen)(const char* x, Float type, int size, float* out);
};

// Each is compiled with its own flags, so none may be called before the CPU has been asked.
extern const Isa kAvx512Vnni, kAvx2, kArmDot, kPortable;

// Static, or the linker could pick a copy compiled for instructions that this CPU lacks.
static constexpr int size_of(Float type) { return type == Float::f32 ? 4 : 2; }

}  // namespace kflash

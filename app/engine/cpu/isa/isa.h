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

// How a quantized matrix takes its inputs: rounded to 8 bits, `block` of them to one scale.
struct Rounding {
  int bits, group;  // of the weights
  int block;        // 32, or below 8 bits 64; no more than a group
  bool operator==(const Rounding&) const = default;
};

// Follows the bytes of each block of rounded activations.
struct BlockTail {
  float scale;
  float sum;      // of the rounded activations, from the start of the weights' group to here
  int32_t start;  // what the block's integer sums start from
};

// `Isa::tile` output channels of a quantized matrix, times a panel of rows.
//
// A channel's codes are dealt to the four bytes of its words in turn, so that a shift and a mask
// give four neighbours. A 6-bit code may go on in the same byte of the next word.
struct TileProduct {
  const char* weights;  // for each group: its scales, its offsets, then [word][channel]
  int inputs;
  Rounding rounding;
  Float scale_type;
  const char* panel;  // [block][row]
  int rows;
  float* out;         // [row][channel]
  const char* ahead;  // weights to prefetch meanwhile
  int ahead_step;     // bytes of them for each cache line of codes that is read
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

// One row of a recurrent layer, for `Isa::tile` value features of one head.
struct StateStep {
  const float* from;  // the state, [key feature][lane]
  float* to;          // may be `from`
  int depth;          // key features
  const float *q, *k;
  float* v;  // replaced by the outputs, unless `q` is null
  float decay, gain;
  bool delta;
};

struct Isa {
  const char* name;
  int lanes, tile;
  int panel_rows_4bit, panel_rows_wider;  // the most that `tile_product` takes
  void (*round_row)(const float* x, int size, Rounding rounding, char* out, int out_stride);
  void (*tile_product)(const TileProduct&);
  void (*float_product)(const FloatProduct&);
  void (*state_step)(const StateStep&);
  void (*add)(const float* a, const float* b, int size, float* out);
  void (*swiglu)(const float* gate, const float* x, int size, float* out);
  void (*silu)(const float* x, int size, float* out);
  void (*gelu)(const float* x, int size, float* out);  // the tanh approximation
  void (*rms_norm)(const float* x, const float* weight, float eps, int size, float* out);
  // Exponentiates scores[begin, end) in place, zeroes the rest of the vectors that they touch,
  // and returns the factor that makes them, with the sink, add up to 1.
  float (*softmax)(float* scores, int begin, int end, float sink);
  void (*narrow)(const float* x, int size, Half* out);
  void (*widen)(const char* x, Float type, int size, float* out);
};

// Each is compiled with its own flags, so none may be called before the CPU has been asked.
extern const Isa kAvx512Vnni, kAvx2, kArmI8mm, kArmDot, kPortable;

// Static, or the linker could pick a copy compiled for instructions that this CPU lacks.
static constexpr int size_of(Float type) { return type == Float::f32 ? 4 : 2; }
static constexpr uint32_t in_each_byte(uint32_t byte) { return byte * 0x01010101; }
static constexpr int block_bytes(int block) { return block + sizeof(BlockTail); }
// Into the second-level cache, which can wait for more lines at once than the first.
static inline void prefetch(const char* line) { __builtin_prefetch(line, 0, 2); }

}  // namespace kflash

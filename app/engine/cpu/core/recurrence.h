// Gated DeltaNet, Mamba-2 and their short convolution. A row takes the same step alone, in a tree,
// in a prompt and in a commit, so it always gets the same bits.
#pragma once

#include <span>

#include "machine.h"

namespace kflash {

struct StateShape {
  int key_heads, key_size, heads, value_size;

  // A state is [head][tile of value features][key feature][lane of the tile].
  int tiles(const Isa& isa) const { return ceil_div(value_size, isa.tile); }
};

// `Steps` in backend.py has the rule.
struct Steps {
  StateShape shape;
  bool delta;
  const float *q, *k;             // [row][key head][feature]
  const float* v;                 // [row][head][feature]
  const float *log_decay, *gain;  // [row][head]
  const float* state;             // null before the first token
};

// Each row continues from its parent, and row 0 from the state. `out` is shaped as `v`.
void recur(Machine& machine, const Steps& steps, std::span<const int> parents, float* out);

// Writes the state that follows these rows.
void advance(Machine& machine, const Steps& steps, std::span<const int> rows, float* state);

// Each channel by its own taps, without padding.
struct Convolution {
  int batch, length, channels, width;
  const float* x;     // [batch][length][channel]
  const float* taps;  // [width][channel]
  const float* bias;  // may be null
};

// out: [batch][length - width + 1][channel]
void convolve(Machine& machine, const Convolution& convolution, float* out);

}  // namespace kflash

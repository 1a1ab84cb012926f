// The kernels, written once. The file that includes this has defined its vector layer:
//
//   kTileVectors, kPanelRows   the registers' worth of channels and rows in a quantized product
//   kFloatRows                 the same for rows in a float product
//   dot, finish_dot            four byte products a lane, summed over one block
//   kByteCentre                what `dot` subtracts from 8-bit codes
//   kNibbleCentre              8 if `dot` sums 4-bit products in 16 bits, else 0. The sums then
//                              start from -8 times the activations, so that they end in range.
//   dot_pair, finish_pair      two rows at once, only with KFLASH_PAIRS_ROWS
//   fma, largest, total, from_f16, to_f16, extend, to_bytes
#pragma once

#include "products.h"
#include "rows.h"
#include "state.h"

namespace kflash {
namespace {

constexpr Isa kernels(const char* name) {
  return {.name = name,
          .lanes = kLanes,
          .tile = kTile,
          .panel_rows_4bit = kPanelRows,
          .panel_rows_wider = kFewRows,
          .round_row = round_row,
          .tile_product = tile_product,
          .float_product = float_product,
          .state_step = state_step,
          .add = add,
          .swiglu = swiglu,
          .silu = silu,
          .gelu = gelu,
          .rms_norm = rms_norm,
          .softmax = softmax,
          .narrow = narrow,
          .widen = widen};
}

}  // namespace
}  // namespace kflash

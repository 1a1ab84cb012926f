// The two matrix products: quantized weights by rounded rows, and floats by floats.
#pragma once

#include "rows.h"

#define KFLASH_EACH(index, count) \
  KFLASH_UNROLL                   \
  for (int index = 0; index < (count); ++index)

namespace kflash {
namespace {

constexpr int kTile = kTileVectors * kLanes;

// Integer dot products of one block: each weight is unpacked once for all the rows.
template <int Bits, int Rows>
KFLASH_INLINE void dot_block(const char* weights, const Block* blocks,
                             Ints (&sums)[Rows][kTileVectors]) {
  constexpr int kStepsPerWord = 8 / Bits;
  KFLASH_EACH(step, kBlock / 4) {
    Words bytes[kTileVectors];
    KFLASH_EACH(v, kTileVectors) {
      bytes[v] = load<Words>(weights + (step / kStepsPerWord * kTile + v * kLanes) * 4);
      if constexpr (Bits == 4) bytes[v] = bytes[v] >> (step % 2 * 4) & 0x0F0F0F0F;
    }
    KFLASH_EACH(row, Rows) {
      Ints x = Ints{} + load<int32_t>(blocks[row].values + 4 * step);
      KFLASH_EACH(v, kTileVectors) sums[row][v] = dot<Bits>(sums[row][v], bytes[v], x);
    }
  }
}

template <int Bits, int Rows>
void tile_rows(const TileProduct& task) {
  if constexpr (Rows > 1) {
    if (task.rows < Rows) return tile_rows<Bits, Rows - 1>(task);
  }
  const Float type = task.scale_type;
  const int vector_bytes = kLanes * size_of(type), ahead_step = task.ahead_step;
  const char *weights = task.weights, *ahead = task.ahead;
  const Block* blocks = task.panel;
  Floats totals[Rows][kTileVectors] = {};
  for (int start = 0; start < task.inputs; start += task.group) {
    const char* header = weights;
    weights += 2 * kTileVectors * vector_bytes;
    Floats scales[kTileVectors];
    KFLASH_EACH(v, kTileVectors) scales[v] = load_as_floats(header + v * vector_bytes, type);
    for (int done = 0; done < task.group; done += kBlock) {
      for (int at = 0; at < ahead_step; at += kCacheLine) __builtin_prefetch(ahead + at);
      ahead += ahead_step;
      Ints sums[Rows][kTileVectors] = {};
      dot_block<Bits, Rows>(weights, blocks, sums);
      KFLASH_EACH(row, Rows)
        KFLASH_EACH(v, kTileVectors) {
          Floats sum = to_floats(finish_dot<Bits>(sums[row][v]));
          totals[row][v] = fma(sum, scales[v] * blocks[row].scale, totals[row][v]);
        }
      weights += kTile * kBlock * Bits / 8;
      blocks += Rows;
    }
    KFLASH_EACH(v, kTileVectors) {
      Floats offset = load_as_floats(header + (kTileVectors + v) * vector_bytes, type);
      if constexpr (Bits == 8 && kByteCentre) offset = fma(scales[v], splat(kByteCentre), offset);
      KFLASH_EACH(row, Rows) {
        totals[row][v] = fma(offset, splat(blocks[row - Rows].sum), totals[row][v]);
      }
    }
  }
  KFLASH_EACH(row, Rows)
    KFLASH_EACH(v, kTileVectors) {
      store(task.out + row * kTile + v * kLanes, totals[row][v]);
    }
}

void tile_product(const TileProduct& task) {
  task.bits == 4 ? tile_rows<4, kPanelRows>(task) : tile_rows<8, kPanelRows>(task);
}

// The part of a float product that fits in the registers.
struct Patch {
  int first_row, rows, column;
  const char* ahead;  // to prefetch meanwhile
  int ahead_step;     // bytes of it for each cache line that the patch reads
};

template <Float Type, int Vectors, int Rows>
void float_patch(const FloatProduct& task, const Patch& patch) {
  if constexpr (Rows > 1) {
    if (patch.rows < Rows) return float_patch<Type, Vectors, Rows - 1>(task, patch);
  }
  constexpr int kVectorBytes = kLanes * size_of(Type);
  const float* left = task.left + patch.first_row * task.left_stride;
  const char *right = task.right + patch.column * size_of(Type), *ahead = patch.ahead;
  float* out = task.out + patch.first_row * task.out_stride + patch.column;
  Floats totals[Rows][Vectors];
  KFLASH_EACH(row, Rows)
    KFLASH_EACH(v, Vectors) {
      totals[row][v] =
          task.resume ? load<Floats>(out + row * task.out_stride + v * kLanes) : Floats{};
    }
  for (int i = 0; i < task.depth; ++i, right += task.columns * size_of(Type)) {
    Floats values[Vectors];
    KFLASH_EACH(v, Vectors) {
      if (v * kVectorBytes % kCacheLine == 0) {
        __builtin_prefetch(ahead);
        ahead += patch.ahead_step;
      }
      values[v] = load_as_floats(right + v * kVectorBytes, Type);
    }
    KFLASH_EACH(row, Rows) {
      Floats x = splat(left[row * task.left_stride + i]);
      KFLASH_EACH(v, Vectors) totals[row][v] = fma(x, values[v], totals[row][v]);
    }
  }
  const size_t out_stride = task.out_stride;
  KFLASH_EACH(row, Rows)
    KFLASH_EACH(v, Vectors) {
      store(out + row * out_stride + v * kLanes, totals[row][v]);
    }
}

// Takes the columns `Vectors` vectors at a time, and what is left in narrower patches.
template <Float Type, int Vectors = 4>
void float_columns(const FloatProduct& task, int column = 0) {
  constexpr int kBytes = Vectors * kLanes * size_of(Type);
  constexpr int kLine = kBytes < kCacheLine ? kBytes : kCacheLine;
  // Every patch of rows reads the same data, so they share in fetching what comes next.
  const int patches = (task.rows + kFloatRows - 1) / kFloatRows;
  const int step = (kLine + patches - 1) / patches;
  for (; column + Vectors * kLanes <= task.columns; column += Vectors * kLanes) {
    const char* ahead = task.ahead + size_t(column) * task.depth * size_of(Type);
    for (int row = 0, left = patches; left; --left) {
      const int rows = (task.rows - row) / left;
      float_patch<Type, Vectors, kFloatRows>(task, {row, rows, column, ahead, step});
      row += rows;
      ahead += size_t(step) * (kBytes / kLine) * task.depth;
    }
  }
  if constexpr (Vectors > 1) float_columns<Type, Vectors / 2>(task, column);
}

void float_product(const FloatProduct& task) {
  switch (task.right_type) {
    case Float::f32: return float_columns<Float::f32>(task);
    case Float::f16: return float_columns<Float::f16>(task);
    case Float::bf16: return float_columns<Float::bf16>(task);
  }
}

}  // namespace
}  // namespace kflash

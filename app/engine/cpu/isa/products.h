// The two matrix products: quantized weights by rounded rows, and floats by floats.
#pragma once

#include "rows.h"

namespace kflash {
namespace {

constexpr int kTile = kTileVectors * kLanes;
// Wider codes than 4 bits are for small models, which gain little from more rows than this.
constexpr int kFewRows = kPanelRows < 6 ? kPanelRows : 6;

template <int Block>
KFLASH_INLINE const BlockTail& tail_of(const char* blocks, int row) {
  return *reinterpret_cast<const BlockTail*>(blocks + row * block_bytes(Block) + Block);
}

// The codes of inputs 4 * step to 4 * step + 3, a byte each, for one vector of channels.
template <int Bits>
KFLASH_INLINE Words codes_at(const char* weights, int step, int vector) {
  const char* at = weights + (step * Bits / 8 * kTile + vector * kLanes) * 4;
  const int shift = step * Bits % 8;
  const uint32_t whole = in_each_byte((1 << Bits) - 1), here = in_each_byte(0xFF >> shift);
  const Words codes = load<Words>(at) >> shift & (whole & here);
  if (shift + Bits <= 8) return codes;
  return codes | (load<Words>(at + kTile * 4) << (8 - shift) & (whole & ~here));
}

// Integer dot products of one block: each weight is unpacked once for all the rows.
template <int Bits, int Block, int Rows>
KFLASH_INLINE void dot_block(const char* weights, const char* blocks, const char*& ahead,
                             int ahead_step, Ints (&sums)[Rows][kTileVectors]) {
  int paired = 0;  // rows that `dot_pair` takes
  KFLASH_EACH(row, Rows) {
    const int32_t start = kNibbleCentre && Bits == 4 ? tail_of<Block>(blocks, row).start : 0;
    KFLASH_EACH(v, kTileVectors) sums[row][v] = Ints{} + start;
  }
  KFLASH_EACH(step, Block / 4) {
    // Spread out, since a burst of prefetches would stall the arithmetic behind it.
    constexpr int kStepBytes = kTile * Bits / 2;
    KFLASH_EACH(line, (step + 1) * kStepBytes / kCacheLine - step * kStepBytes / kCacheLine) {
      prefetch(ahead);
      ahead += ahead_step;
    }
    Words codes[kTileVectors];
    KFLASH_EACH(v, kTileVectors) codes[v] = codes_at<Bits>(weights, step, v);
#ifdef KFLASH_PAIRS_ROWS
    paired = Rows / 2 * 2;
    KFLASH_EACH(pair, Rows / 2) {
      if (step % 2 == 0) continue;
      const char* x = blocks + 2 * pair * block_bytes(Block) + 4 * (step - 1);
      KFLASH_EACH(v, kTileVectors) {
        dot_pair<Bits>(sums[2 * pair][v], sums[2 * pair + 1][v],
                       codes_at<Bits>(weights, step - 1, v), codes[v], x, x + block_bytes(Block));
      }
    }
#endif
    KFLASH_EACH(row, Rows) {
      if (row < paired) continue;
      const Ints x = Ints{} + load<int32_t>(blocks + row * block_bytes(Block) + 4 * step);
      KFLASH_EACH(v, kTileVectors) sums[row][v] = dot<Bits>(sums[row][v], codes[v], x);
    }
  }
#ifdef KFLASH_PAIRS_ROWS
  KFLASH_EACH(pair, Rows / 2)
    KFLASH_EACH(v, kTileVectors) finish_pair(sums[2 * pair][v], sums[2 * pair + 1][v]);
#endif
  KFLASH_EACH(row, Rows)
    KFLASH_EACH(v, kTileVectors) sums[row][v] = finish_dot<Bits>(sums[row][v]);
}

// Adds one block's product to the totals, and with a group's last block its offsets too.
template <int Bits, int Block, bool EndsGroup, int Rows>
KFLASH_INLINE void add_block(const Ints (&sums)[Rows][kTileVectors], const char* header, Float type,
                             const char* blocks, Floats* totals) {
  constexpr int kCentre = Bits == 4 ? kNibbleCentre : Bits == 8 ? kByteCentre : 0;
  // Many rows' totals stay in memory, which leaves the registers to their integer sums.
  if constexpr (Rows > kFewRows) asm volatile("" : "+r"(totals));
  KFLASH_EACH(v, kTileVectors) {
    const Floats scale = load_as_floats(header + v * kLanes * size_of(type), type);
    Floats offset = load_as_floats(header + (kTile + v * kLanes) * size_of(type), type);
    if constexpr (kCentre) offset = fma(scale, splat(kCentre), offset);
    KFLASH_EACH(row, Rows) {
      const BlockTail& tail = tail_of<Block>(blocks, row);
      Floats* at = totals + row * kTileVectors + v;
      const Floats total = fma(to_floats(sums[row][v]), scale * tail.scale, *at);
      *at = EndsGroup ? fma(offset, splat(tail.sum), total) : total;
    }
  }
}

template <int Bits, int Block, int Rows>
void tile_rows(const TileProduct& task) {
  if constexpr (Rows > 1) {
    if (task.rows < Rows) return tile_rows<Bits, Block, Rows - 1>(task);
  }
  const Float type = task.scale_type;
  const int header_bytes = 2 * kTile * size_of(type), ahead_step = task.ahead_step;
  const int blocks_per_group = task.rounding.group / Block;
  const char *weights = task.weights, *blocks = task.panel, *ahead = task.ahead;
  Floats totals[Rows * kTileVectors];
  KFLASH_EACH(i, Rows * kTileVectors) totals[i] = Floats{};
  for (int groups = task.inputs / task.rounding.group; groups; --groups) {
    const char* header = weights;
    weights += header_bytes;
    for (int at = 0; at < header_bytes; at += kCacheLine, ahead += ahead_step) {
      prefetch(ahead);
    }
    for (int left = blocks_per_group; left--;) {
      Ints sums[Rows][kTileVectors];
      dot_block<Bits, Block>(weights, blocks, ahead, ahead_step, sums);
      if (left) {
        add_block<Bits, Block, false>(sums, header, type, blocks, totals);
      } else {
        add_block<Bits, Block, true>(sums, header, type, blocks, totals);
      }
      weights += kTile * Block * Bits / 8;
      blocks += Rows * block_bytes(Block);
    }
  }
  float* const out = task.out;
  KFLASH_EACH(i, Rows * kTileVectors) store(out + i * kLanes, totals[i]);
}

void tile_product(const TileProduct& task) {
  const auto [bits, group, block] = task.rounding;
  if (bits == 8) return tile_rows<8, 32, kFewRows>(task);
  if (bits == 6) {
    return block == 64 ? tile_rows<6, 64, kFewRows>(task) : tile_rows<6, 32, kFewRows>(task);
  }
  block == 64 ? tile_rows<4, 64, kPanelRows>(task) : tile_rows<4, 32, kPanelRows>(task);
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
    // With the rows outermost, AVX2 is one register short, and a spilled total halves the speed.
    Floats x[Rows];
    KFLASH_EACH(row, Rows) x[row] = splat(left[row * task.left_stride + i]);
    KFLASH_EACH(v, Vectors) {
      if (v * kVectorBytes % kCacheLine == 0) {
        prefetch(ahead);
        ahead += patch.ahead_step;
      }
      const Floats value = load_as_floats(right + v * kVectorBytes, Type);
      KFLASH_EACH(row, Rows) totals[row][v] = fma(x[row], value, totals[row][v]);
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

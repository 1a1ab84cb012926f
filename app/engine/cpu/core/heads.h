// Queries, keys or values as attention reads them, and their rotation by position.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace kflash {

struct Rotation {
  std::vector<float> frequencies;  // radians a position, one for each pair of features
  bool neighbours;                 // a pair is (2i, 2i + 1) and not (i, i + pairs)
  float gain;                      // multiplies the rotated features
  bool operator==(const Rotation&) const = default;
};

class Heads {
 public:
  Heads(const float* data, int64_t head_stride, int64_t row_stride, int size)
      : data_(data), head_stride_(head_stride), row_stride_(row_stride), size_(size) {}

  void rotate(const Rotation& rotation, std::span<const int32_t> positions);
  void skip(int rows) { first_row_ = rows; }
  void read(int head, int row, float* __restrict out) const;
  void prefetch(int head, int row) const;  // the row may be past the last

 private:
  struct Turns;

  const float* data_;
  int64_t head_stride_, row_stride_;
  int size_, first_row_ = 0;
  std::shared_ptr<const Turns> turns_;
};

}  // namespace kflash

// Queries, keys or values as attention reads them, and their rotation by position.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

namespace kflash {

struct Rotation {
  std::vector<float> frequencies;  // radians a position, one for each pair of features
  bool neighbours;                 // a pair is (2i, 2i + 1) and not (i, i + pairs)
  float gain;                      // multiplies the rotated features
};

class Heads {
 public:
  Heads(const float* data, int64_t head_stride, int64_t row_stride, int size)
      : data_(data), head_stride_(head_stride), row_stride_(row_stride), size_(size) {}

  void rotate(const Rotation& rotation, const int32_t* positions, int rows) {
    pairs_ = rotation.frequencies.size();
    neighbours_ = rotation.neighbours;
    turns_.resize(size_t(rows) * 2 * pairs_);
    for (int row = 0; row < rows; ++row) {
      float* cosines = turns_.data() + size_t(row) * 2 * pairs_;
      for (int i = 0; i < pairs_; ++i) {
        const float angle = positions[row] * rotation.frequencies[i];
        cosines[i] = rotation.gain * std::cos(angle);
        cosines[pairs_ + i] = rotation.gain * std::sin(angle);
      }
    }
  }

  void read(int head, int row, float* __restrict out) const {
    const float* x = data_ + head * head_stride_ + row * row_stride_;
    const float *cosines = turns_.data() + size_t(row) * 2 * pairs_, *sines = cosines + pairs_;
    auto turn = [&](int pair, int first, int second) {
      out[first] = x[first] * cosines[pair] - x[second] * sines[pair];
      out[second] = x[first] * sines[pair] + x[second] * cosines[pair];
    };
    if (neighbours_) {
      for (int i = 0; i < pairs_; ++i) turn(i, 2 * i, 2 * i + 1);
    } else {
      for (int i = 0; i < pairs_; ++i) turn(i, i, i + pairs_);
    }
    std::copy(x + 2 * pairs_, x + size_, out + 2 * pairs_);
  }

 private:
  const float* data_;
  int64_t head_stride_, row_stride_;
  int size_, pairs_ = 0;
  bool neighbours_ = false;
  std::vector<float> turns_;  // for each row: the cosines, then the sines
};

}  // namespace kflash

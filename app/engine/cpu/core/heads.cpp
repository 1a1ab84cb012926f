#include "heads.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "../isa/isa.h"

namespace kflash {

struct Heads::Turns {
  Rotation rotation;
  std::vector<int32_t> positions;
  std::vector<float> table;  // for each row: the cosines, then the sines
};

void Heads::rotate(const Rotation& rotation, std::span<const int32_t> positions) {
  // The layers of a pass turn by the same angles, or by two sets if some layers have a window.
  thread_local std::shared_ptr<const Turns> recent[2];
  for (const auto& turns : recent) {
    if (turns && turns->rotation == rotation && std::ranges::equal(turns->positions, positions)) {
      turns_ = turns;
      return;
    }
  }
  const size_t pairs = rotation.frequencies.size();
  Turns turns{rotation, {positions.begin(), positions.end()}, {}};
  turns.table.resize(positions.size() * 2 * pairs);
  for (size_t row = 0; row < positions.size(); ++row) {
    float* cosines = turns.table.data() + row * 2 * pairs;
    for (size_t i = 0; i < pairs; ++i) {
      const float angle = positions[row] * rotation.frequencies[i];
      cosines[i] = rotation.gain * std::cos(angle);
      cosines[pairs + i] = rotation.gain * std::sin(angle);
    }
  }
  turns_ = std::make_shared<Turns>(std::move(turns));
  recent[1] = std::exchange(recent[0], turns_);
}

void Heads::prefetch(int head, int row) const {
  const auto x = uintptr_t(data_) + (head * head_stride_ + (first_row_ + row) * row_stride_) * 4;
  for (int at = 0; at < 4 * size_; at += kCacheLine) __builtin_prefetch((const void*)(x + at));
}

void Heads::read(int head, int row, float* __restrict out) const {
  row += first_row_;
  const float* x = data_ + head * head_stride_ + row * row_stride_;
  if (!turns_) return void(std::copy_n(x, size_, out));
  const int pairs = turns_->rotation.frequencies.size();
  const float *cosines = turns_->table.data() + size_t(row) * 2 * pairs, *sines = cosines + pairs;
  auto turn = [&](int pair, int first, int second) {
    out[first] = x[first] * cosines[pair] - x[second] * sines[pair];
    out[second] = x[first] * sines[pair] + x[second] * cosines[pair];
  };
  if (turns_->rotation.neighbours) {
    for (int i = 0; i < pairs; ++i) turn(i, 2 * i, 2 * i + 1);
  } else {
    for (int i = 0; i < pairs; ++i) turn(i, i, i + pairs);
  }
  std::copy(x + 2 * pairs, x + size_, out + 2 * pairs);
}

}  // namespace kflash

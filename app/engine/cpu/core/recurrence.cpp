#include "recurrence.h"

#include <cmath>
#include <utility>

#include "memory.h"

namespace kflash {
namespace {

// One tile of one head's state. It depends on no other, and fits in the core's first cache.
class Strip {
 public:
  Strip(const Isa& isa, const Steps& steps, int index)
      : size(size_t(steps.shape.key_size) * isa.tile),
        isa_(isa),
        steps_(steps),
        index_(index),
        head_(index / steps.shape.tiles(isa)),
        first_(index % steps.shape.tiles(isa) * isa.tile) {}

  // The committed state, or `spare` filled with zeros if there is none.
  const float* committed(float* spare) const {
    if (steps_.state) return steps_.state + index_ * size;
    std::fill_n(spare, size, 0.f);
    return spare;
  }

  // Without `out`, only the state moves on.
  void step(int row, const float* from, float* to, float* out) const {
    thread_local Scratch<float> scratch;
    const auto [key_heads, key_size, heads, value_size] = steps_.shape;
    const size_t gate = size_t(row) * heads + head_, value = gate * value_size + first_;
    const size_t key = (size_t(row) * key_heads + head_ / (heads / key_heads)) * key_size;
    const int count = std::min(isa_.tile, value_size - first_);
    float* lanes = scratch.reserve(isa_.tile);
    std::fill(std::copy_n(steps_.v + value, count, lanes), lanes + isa_.tile, 0.f);
    // A subnormal decay would slow every product.
    const float decay = steps_.log_decay[gate] < -60 ? 0 : std::exp(steps_.log_decay[gate]);
    isa_.state_step({from, to, key_size, out ? steps_.q + key : nullptr, steps_.k + key, lanes,
                     decay, steps_.gain[gate], steps_.delta});
    if (out) std::copy_n(lanes, count, out + value);
  }

  const size_t size;

 private:
  const Isa& isa_;
  const Steps& steps_;
  const int index_, head_, first_;
};

}  // namespace

void recur(Machine& machine, const Steps& steps, std::span<const int> parents, float* out) {
  // A last child overwrites its parent's state, so a tree needs one state for each leaf.
  const int rows = parents.size();
  std::vector<int> last_child(rows), slots(rows);
  for (int row = 1; row < rows; ++row) last_child[parents[row]] = row;
  int leaves = 1;
  for (int row = 1; row < rows; ++row) {
    slots[row] = last_child[parents[row]] == row ? slots[parents[row]] : leaves++;
  }
  machine.pool.each(steps.shape.heads * steps.shape.tiles(machine.isa), [&](int index) {
    thread_local Scratch<float> scratch;
    const Strip strip(machine.isa, steps, index);
    float* states = scratch.reserve(leaves * strip.size);
    for (int row = 0; row < rows; ++row) {
      const float* from = row ? states + slots[parents[row]] * strip.size : strip.committed(states);
      strip.step(row, from, states + slots[row] * strip.size, out);
    }
  });
}

void advance(Machine& machine, const Steps& steps, std::span<const int> rows, float* state) {
  machine.pool.each(steps.shape.heads * steps.shape.tiles(machine.isa), [&](int index) {
    const Strip strip(machine.isa, steps, index);
    float* to = state + index * strip.size;
    const float* from = strip.committed(to);
    for (int row : rows) strip.step(row, std::exchange(from, to), to, nullptr);
  });
}

void convolve(Machine& machine, const Convolution& convolution, float* out) {
  const int width = convolution.width, rows = convolution.length - width + 1;
  const size_t channels = convolution.channels;
  machine.each_row(convolution.batch * rows, channels, [&](int row) {
    const float* x = convolution.x + (row / rows * convolution.length + row % rows) * channels;
    const float* taps = convolution.taps;
    float* __restrict sums = out + row * channels;
    const float* bias = convolution.bias;
    bias ? std::copy_n(bias, channels, sums) : std::fill_n(sums, channels, 0.f);
    for (int tap = 0; tap < width; ++tap, x += channels, taps += channels) {
      for (size_t i = 0; i < channels; ++i) sums[i] += taps[i] * x[i];
    }
  });
}

}  // namespace kflash

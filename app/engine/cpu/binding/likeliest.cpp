#include "likeliest.h"

#include <limits>

#include "../core/memory.h"

namespace kflash {
namespace {

struct LikeliestKernel final : Kernel {
  using Kernel::Kernel;
  const char* name() const override { return "KFlashLikeliest"; }

  void run(const Inputs& inputs, float* out) const override {
    machine->pool.each(rows, [&](size_t row) {
      thread_local Scratch<float> scratch;
      const float* logits = inputs.at(0) + row * size;
      float* weights = scratch.reserve(round_up(size, machine->isa.lanes));
      std::copy_n(logits, size, weights);
      const float no_sink = -std::numeric_limits<float>::infinity();
      const float factor = machine->isa.softmax(weights, 0, size, no_sink);
      float* pair = out + row * count * 2;
      for (int token : best_of(logits)) {
        *pair++ = token;
        *pair++ = weights[token] * factor;
      }
    });
  }

  // An insertion sort that nearly every token skips.
  std::vector<int> best_of(const float* logits) const {
    std::vector<int> best(count);
    float floor = 0;
    for (int token = 0; token < size; ++token) {
      if (token >= count && !(logits[token] > floor)) [[likely]] continue;
      const int last = std::min(token, count - 1);
      int at = last;
      for (; at && logits[token] > logits[best[at - 1]]; --at) best[at] = best[at - 1];
      best[at] = token;
      floor = logits[best[last]];
    }
    return best;
  }

  int rows, size, count;
};

}  // namespace

mx::array likeliest(std::shared_ptr<Machine> machine, const mx::array& logits, int count) {
  require(logits.ndim() == 2 && logits.shape(1) > 0 && count > 0, "expected rows of logits");
  auto kernel = std::make_shared<LikeliestKernel>(std::move(machine));
  kernel->rows = logits.shape(0);
  kernel->size = logits.shape(1);
  kernel->count = std::min(count, kernel->size);
  return node(kernel, {kernel->rows, kernel->count, 2}, {flat(logits)});
}

}  // namespace kflash

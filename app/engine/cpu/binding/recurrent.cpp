#include "recurrent.h"

namespace kflash {
namespace {

// Inputs: k, v, log_decay and gain; q, unless it commits; the state, if there is one.
struct RecurrenceKernel final : Kernel {
  using Kernel::Kernel;
  const char* name() const override { return "KFlashRecurrence"; }

  void run(const Inputs& inputs, float* out) const override {
    const Steps steps{shape,
                      delta,
                      commits ? nullptr : inputs.at(4),
                      inputs.at(0),
                      inputs.at(1),
                      inputs.at(2),
                      inputs.at(3),
                      has_state ? inputs.at(commits ? 4 : 5) : nullptr};
    commits ? advance(*machine, steps, rows, out) : recur(*machine, steps, rows, out);
  }

  StateShape shape;
  bool delta, commits, has_state;
  std::vector<int> rows;  // those to commit, or each one's parent
};

struct ConvolutionKernel final : Kernel {
  using Kernel::Kernel;
  const char* name() const override { return "KFlashConvolution"; }

  void run(const Inputs& inputs, float* out) const override {
    const float* bias = has_bias ? inputs.at(2) : nullptr;
    convolve(*machine, {batch, length, channels, width, inputs.at(0), inputs.at(1), bias}, out);
  }

  int batch, length, channels, width;
  bool has_bias;
};

mx::array recurrence(std::shared_ptr<Machine> machine, const StepArrays& steps,
                     const std::optional<mx::array>& state, std::vector<int> rows, bool commits) {
  const auto& [q, k, v, log_decay, gain, delta] = steps;
  require(k.ndim() == 4 && v.ndim() == 4 && k.size() && v.size() && k.shape(0) == 1,
          "expected (1, rows, heads, features)");
  const StateShape shape{k.shape(2), k.shape(3), v.shape(2), v.shape(3)};
  const mx::Shape gates{1, k.shape(1), shape.heads};
  require(q.shape() == k.shape() && v.shape(0) == 1 && v.shape(1) == k.shape(1) &&
              shape.heads % shape.key_heads == 0 && log_decay.shape() == gates &&
              gain.shape() == gates,
          "the heads or the gates do not fit");
  const Isa& isa = machine->isa;
  const mx::Shape state_shape{shape.heads, shape.tiles(isa), shape.key_size, isa.tile};
  require(!state || state->shape() == state_shape, "the state is not one that `advance` gave");

  std::vector inputs{flat(k), flat(v), flat(log_decay), flat(gain)};
  if (!commits) inputs.push_back(flat(q));
  if (state) inputs.push_back(flat(*state));
  auto kernel = std::make_shared<RecurrenceKernel>(std::move(machine));
  kernel->shape = shape;
  kernel->delta = delta;
  kernel->commits = commits;
  kernel->has_state = state.has_value();
  kernel->rows = std::move(rows);
  return node(std::move(kernel), commits ? state_shape : v.shape(), std::move(inputs));
}

int count_rows(const StepArrays& steps) { return std::get<0>(steps).shape(1); }

}  // namespace

mx::array recur(std::shared_ptr<Machine> machine, const StepArrays& steps,
                const std::optional<mx::array>& state, std::vector<int> parents) {
  require_tree(parents);
  require(std::ssize(parents) == count_rows(steps), "expected one row a node of the tree");
  return recurrence(std::move(machine), steps, state, std::move(parents), false);
}

mx::array advance(std::shared_ptr<Machine> machine, const StepArrays& steps,
                  const std::optional<mx::array>& state, std::vector<int> rows) {
  require(
      !rows.empty() && std::ranges::min(rows) >= 0 && std::ranges::max(rows) < count_rows(steps),
      "expected some of the pass's rows");
  return recurrence(std::move(machine), steps, state, std::move(rows), true);
}

mx::array convolve(std::shared_ptr<Machine> machine, const mx::array& x, const mx::array& taps,
                   const std::optional<mx::array>& bias) {
  require(x.ndim() == 3 && taps.ndim() == 2 && x.shape(2) == taps.shape(1) &&
              x.shape(1) >= taps.shape(0) && (!bias || bias->size() == size_t(x.shape(2))),
          "the inputs do not fit the convolution");
  auto kernel = std::make_shared<ConvolutionKernel>(std::move(machine));
  kernel->batch = x.shape(0);
  kernel->length = x.shape(1);
  kernel->channels = x.shape(2);
  kernel->width = taps.shape(0);
  kernel->has_bias = bias.has_value();
  std::vector inputs{flat(x), flat(taps)};
  if (bias) inputs.push_back(flat(*bias));
  const mx::Shape shape{x.shape(0), x.shape(1) - taps.shape(0) + 1, x.shape(2)};
  return node(std::move(kernel), shape, std::move(inputs));
}

}  // namespace kflash

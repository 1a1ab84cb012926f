#include "store.h"

#include <numeric>

#include "dense.h"
#include "mlx/ops.h"

namespace kflash {
namespace {

struct RopeKernel final : Kernel {
  using Kernel::Kernel;
  const char* name() const override { return "KFlashRope"; }

  void run(const Inputs& inputs, float* out) const override {
    const Heads heads = x.open(inputs, 0);
    machine->each_row(x.heads * x.rows, x.size,
                      [&](int i) { heads.read(i / x.rows, i % x.rows, out + size_t(i) * x.size); });
  }

  Operand x;
};

struct AttentionKernel final : Kernel {
  using Kernel::Kernel;
  const char* name() const override { return "KFlashAttention"; }

  void run(const Inputs& inputs, float* out) const override {
    call.run(*machine, inputs, pass, 0, out);
  }

  AttentionCall call;
  Pass pass;
};

int add_input(std::vector<mx::array>& inputs, const mx::array& array) {
  inputs.push_back(array);
  return inputs.size() - 1;
}

// Adds what `x` is read from to `inputs`.
Operand operand_of(const mx::array& x, std::vector<mx::array>& inputs) {
  require(x.ndim() == 4 && x.shape(0) == 1 && x.size() > 0, "expected (1, heads, rows, features)");
  const View view = view_of(as_type(x, mx::float32), true);
  return {x.shape(1),      x.shape(2),      x.shape(3),
          view.strides[1], view.strides[2], add_input(inputs, view.base)};
}

// The same, taking over a pending rotation.
Operand rotated_operand_of(const mx::array& x, std::vector<mx::array>& inputs) {
  const auto* rope = pending<RopeKernel>(x);
  if (!rope) return operand_of(x, inputs);
  Operand operand = rope->x;
  operand.input = add_input(inputs, x.inputs()[operand.input]);
  operand.positions_input = add_input(inputs, x.inputs()[operand.positions_input]);
  return operand;
}

// Reads all three operands from one fused projection, if each is the rows of a linear layer.
void fuse_projections(Operand (&operands)[3], std::vector<mx::array>& inputs) {
  std::vector<mx::array> parts;
  for (const Operand& operand : operands) {
    const int width = operand.heads * operand.size;
    parts.push_back(inputs[operand.input]);
    if (parts.back().shape().empty() || parts.back().shape(-1) != width) return;
    if (operand.rows > 1 && operand.row_stride != width) return;
  }
  const auto fused = fuse_linears(parts, false);
  if (!fused) return;
  int offset = 0;
  for (Operand& operand : operands) {
    inputs[operand.input] = *fused;
    operand.row_stride = fused->shape(-1);
    operand.offset = offset;
    offset += operand.heads * operand.size;
  }
}

std::vector<int> counting(int count, int from) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), from);
  return numbers;
}

}  // namespace

Heads Operand::open(const Inputs& inputs, int first_row) const {
  Heads result(inputs.at(input) + offset, head_stride, row_stride, size);
  if (rotation) result.rotate(*rotation, {inputs.at<int32_t>(positions_input), size_t(rows)});
  result.skip(first_row);
  return result;
}

void AttentionCall::run(Machine& machine, const Inputs& inputs, const Pass& pass, int first_row,
                        float* out) const {
  const auto& [queries, keys, values] = operands;
  attend(machine, pass,
         {queries.open(inputs, first_row), keys.open(inputs, first_row),
          values.open(inputs, first_row), queries.heads, scale,
          sinks_input ? inputs.at(sinks_input) : nullptr,
          out + size_t(first_row) * queries.heads * values.size, silent_rows, sees_ahead});
}

const AttentionCall* pending_attention(const mx::array& array) {
  const auto* kernel = pending<AttentionKernel>(array);
  return kernel ? &kernel->call : nullptr;
}

Rope::Rope(std::shared_ptr<Machine> machine, std::vector<float> frequencies, bool neighbours,
           float gain)
    : machine_(std::move(machine)),
      rotation_(std::make_shared<Rotation>(Rotation{std::move(frequencies), neighbours, gain})) {}

mx::array Rope::apply(const mx::array& x, const mx::array& positions) const {
  auto kernel = std::make_shared<RopeKernel>(machine_);
  std::vector<mx::array> inputs;
  kernel->x = operand_of(x, inputs);
  require(positions.size() == size_t(x.shape(2)), "RoPE takes one position a row");
  require(2 * std::ssize(rotation_->frequencies) <= x.shape(3), "too few features to rotate");
  kernel->x.rotation = rotation_;
  kernel->x.positions_input = add_input(inputs, as_type(positions, mx::int32));
  return node(std::move(kernel), x.shape(), std::move(inputs));
}

mx::array Store::attend(const mx::array& queries, const mx::array& keys, const mx::array& values,
                        std::vector<int> parents, float scale,
                        const std::optional<mx::array>& sinks) {
  return run({.scale = scale}, queries, keys, values, std::move(parents), sinks);
}

void Store::append(const mx::array& keys, const mx::array& values) {
  const int rows = keys.shape(2);
  run({.silent_rows = rows}, keys, keys, values, counting(rows, -1), std::nullopt);
  history.commit(counting(rows, 0));
}

mx::array Store::attend_block(const mx::array& queries, const mx::array& keys,
                              const mx::array& values, bool causal, float scale,
                              const std::optional<mx::array>& sinks) {
  const int rows = keys.shape(2), kept = rows - queries.shape(2);
  require(kept >= 0, "expected keys for every query");
  mx::array out = run({.scale = scale, .silent_rows = kept, .sees_ahead = !causal}, queries, keys,
                      values, counting(rows, -1), sinks);
  history.commit(counting(kept, 0));
  return out;
}

mx::array Store::run(AttentionCall call, const mx::array& queries, const mx::array& keys,
                     const mx::array& values, std::vector<int> parents,
                     const std::optional<mx::array>& sinks) {
  std::vector<mx::array> inputs;
  inputs.reserve(8);
  auto& [q, k, v] = call.operands;
  q = rotated_operand_of(queries, inputs);
  k = rotated_operand_of(keys, inputs);
  v = rotated_operand_of(values, inputs);
  const int rows = parents.size(), asking = rows - call.silent_rows;
  require((!asking || q.rows == asking) && k.rows == rows && v.rows == rows,
          "expected one row a node of the tree");
  require(q.size == k.size && k.heads == v.heads && q.heads % k.heads == 0, "the heads do not fit");
  require(!sinks || sinks->size() == size_t(q.heads), "expected one sink a query head");
  fuse_projections(call.operands, inputs);
  if (sinks) call.sinks_input = add_input(inputs, as_type(*sinks, mx::float32));
  auto kernel = std::make_shared<AttentionKernel>(machine_);
  kernel->call = call;
  kernel->pass = plan(call, std::move(parents), inputs);
  // A node without an output would not run, so one that only writes has an unused row.
  latest_ = node(kernel, {1, std::max(1, asking), q.heads, v.size}, std::move(inputs));
  return mx::transpose(*latest_, {0, 2, 1, 3});
}

Pass Store::plan(const AttentionCall& call, std::vector<int> parents,
                 std::vector<mx::array>& inputs) {
  auto is_latest = [&](const mx::array& input) { return input.id() == latest_->id(); };
  if (latest_ && std::ranges::none_of(inputs, is_latest)) inputs.push_back(*latest_);
  const auto& [q, k, v] = call.operands;
  return history.plan(machine_->isa, {k.heads, k.size, v.size}, std::move(parents));
}

Store Store::copy() {
  if (latest_) latest_->eval();
  latest_.reset();
  Store twin = *this;
  twin.history = history.clone();
  return twin;
}

std::vector<mx::array> Store::unfinished() const {
  return latest_ ? std::vector{*latest_} : std::vector<mx::array>{};
}

}  // namespace kflash

#include "dense.h"

#include <numeric>

#include "mlx/ops.h"

namespace kflash {
namespace {

using SharedMatrix = std::shared_ptr<const Matrix>;

// Inputs: the weights; their scales and offsets, if quantized; the bias, if any.
struct PackKernel final : Kernel {
  using Kernel::Kernel;
  const char* name() const override { return "KFlashPack"; }

  void run(const Inputs& inputs, float* out) const override {
    Unpacked source{inputs.at(0), nullptr, nullptr, nullptr};
    if (matrix->bits) source = {inputs.at(0), inputs.at(1), inputs.at(2), nullptr};
    if (has_bias) source.bias = inputs.at(matrix->bits ? 3 : 1);
    matrix->fill(machine->pool, source);
    *out = 0;
  }

  std::shared_ptr<Matrix> matrix;
  bool has_bias;
};

struct NormKernel final : Kernel {
  using Kernel::Kernel;
  const char* name() const override { return "KFlashNorm"; }

  void run(const Inputs& inputs, float* out) const override {
    const size_t size = norm->weight.size();
    machine->each_row(rows, size, [&](int row) {
      machine->isa.rms_norm(inputs.at(0) + row * size, norm->weight.data(), norm->eps, size,
                            out + row * size);
    });
  }

  std::shared_ptr<const Norm> norm;
  int rows;
};

struct LinearKernel final : Kernel {
  using Kernel::Kernel;
  const char* name() const override { return "KFlashLinear"; }

  void run(const Inputs& inputs, float* out) const override {
    Projection projection{{}, norm.get(), gated};
    for (const auto& matrix : matrices) projection.matrices.push_back(matrix.get());
    std::vector<Route> routes(rows);
    for (size_t row = 0; row < routes.size(); ++row) {
      routes[row] = {inputs.at(0) + row * matrices[0]->inputs, 0, out + row * width};
    }
    project(*machine, projection, routes);
  }

  std::vector<SharedMatrix> matrices;
  std::shared_ptr<const Norm> norm;
  bool gated = false;
  int rows, width = 0;
};

// Inputs: the rows; then, for each row of the result, its source row and its expert.
struct ExpertsKernel final : Kernel {
  using Kernel::Kernel;
  const char* name() const override { return "KFlashExperts"; }

  void run(const Inputs& inputs, float* out) const override {
    std::vector<Route> routes(rows);
    for (size_t row = 0; row < routes.size(); ++row) {
      routes[row] = {inputs.at(0) + size_t(inputs.at<int>(1)[row]) * matrix->inputs,
                     std::clamp(inputs.at<int>(2)[row], 0, matrix->experts - 1),
                     out + row * matrix->outputs};
    }
    std::ranges::stable_sort(routes, {}, &Route::expert);
    project(*machine, {{matrix.get()}}, routes);
  }

  SharedMatrix matrix;
  int rows;
};

struct EmbedKernel final : Kernel {
  using Kernel::Kernel;
  const char* name() const override { return "KFlashEmbed"; }

  void run(const Inputs& inputs, float* out) const override {
    machine->each_row(rows, matrix->inputs, [&](int row) {
      const int token = std::clamp(inputs.at<int>(0)[row], 0, matrix->outputs - 1);
      matrix->read_channel(token, out + size_t(row) * matrix->inputs);
    });
  }

  SharedMatrix matrix;
  int rows;
};

using Activation = void (*)(const float* x, int size, float* out);

// An activation of one input, or without one, SwiGLU of two.
struct ActivationKernel final : Kernel {
  using Kernel::Kernel;
  const char* name() const override { return "KFlashActivation"; }

  void run(const Inputs& inputs, float* out) const override {
    constexpr int kPiece = 4096;
    machine->pool.each(ceil_div(size, kPiece), [&](int piece) {
      const size_t start = size_t(piece) * kPiece;
      const int count = std::min<size_t>(kPiece, size - start);
      if (activation) return activation(inputs.at(0) + start, count, out + start);
      machine->isa.swiglu(inputs.at(0) + start, inputs.at(1) + start, count, out + start);
    });
  }

  size_t size;
  Activation activation;
};

Float float_type(mx::Dtype type) {
  if (type == mx::bfloat16) return Float::bf16;
  if (type == mx::float16) return Float::f16;
  require(type == mx::float32, "weights must be float32, float16 or bfloat16");
  return Float::f32;
}

mx::Shape with_width(mx::Shape shape, int width) {
  shape.back() = width;
  return shape;
}

int count_rows(const mx::array& x, int width) {
  require(x.ndim() > 0 && x.shape(-1) == width, "the rows do not have the layer's width");
  return x.size() / width;
}

mx::array as_indices(const mx::array& indices) {
  return indices.dtype() == mx::uint32 ? indices : as_type(indices, mx::int32);
}

mx::array activate(std::shared_ptr<Machine> machine, Activation activation,
                   std::vector<mx::array> inputs) {
  auto kernel = std::make_shared<ActivationKernel>(std::move(machine));
  kernel->size = inputs[0].size();
  kernel->activation = activation;
  const mx::Shape shape = inputs[0].shape();
  for (mx::array& input : inputs) input = flat(input);
  return node(std::move(kernel), shape, std::move(inputs));
}

}  // namespace

Weights::Weights(std::shared_ptr<Machine> machine, Arena& arena, const mx::array& weights,
                 const std::optional<mx::array>& scales, const std::optional<mx::array>& offsets,
                 const std::optional<mx::array>& bias, int bits, int group)
    : machine_(std::move(machine)) {
  require(weights.ndim() == 2 || weights.ndim() == 3, "weights must be a matrix or a stack");
  const Format format{weights.ndim() == 3 ? weights.shape(0) : 1,
                      weights.shape(-2),
                      bits ? weights.shape(-1) * 32 / bits : weights.shape(-1),
                      bits,
                      group,
                      float_type(scales ? scales->dtype() : weights.dtype())};
  const size_t channels = size_t(format.experts) * format.outputs;
  require(!bias || bias->size() == channels, "the bias does not fit the weights");
  require(bits ? scales && offsets && weights.dtype() == mx::uint32 &&
                     scales->size() * group == channels * format.inputs &&
                     offsets->size() == scales->size()
               : !scales && !offsets && !group,
          "the scales do not fit the weights");
  auto kernel = std::make_shared<PackKernel>(machine_);
  kernel->matrix = matrix_ = std::make_shared<Matrix>(machine_->isa, arena, format);
  kernel->has_bias = bias.has_value();
  std::vector<mx::array> inputs{weights};
  if (bits) inputs.insert(inputs.end(), {*scales, as_type(*offsets, scales->dtype())});
  if (bias) inputs.push_back(as_type(*bias, mx::float32));
  for (mx::array& input : inputs) input = mx::contiguous(input);
  packed_ = node(std::move(kernel), {}, std::move(inputs));
}

SharedMatrix Weights::filled() const {
  if (!packed_->is_available()) packed_->eval();
  return matrix_;
}

mx::array Weights::linear(const mx::array& x) const {
  auto kernel = std::make_shared<LinearKernel>(machine_);
  kernel->matrices = {filled()};
  kernel->rows = count_rows(x, matrix_->inputs);
  kernel->width = matrix_->outputs;
  mx::array rows = flat(x);
  if (auto* norm = pending<NormKernel>(rows); norm && norm->rows == kernel->rows) {
    kernel->norm = norm->norm;
    rows = mx::array(rows.inputs()[0]);
  }
  return node(std::move(kernel), with_width(x.shape(), matrix_->outputs), {rows});
}

mx::array Weights::experts(const mx::array& x, const mx::array& indices) const {
  std::vector<int> numbers(count_rows(x, matrix_->inputs));
  std::iota(numbers.begin(), numbers.end(), 0);
  const mx::array sources(numbers.data(), mx::Shape(x.shape().begin(), x.shape().end() - 1));
  auto routes = mx::broadcast_arrays({sources, mx::expand_dims(as_indices(indices), -1)});
  auto kernel = std::make_shared<ExpertsKernel>(machine_);
  kernel->matrix = filled();
  kernel->rows = routes[0].size();
  mx::Shape shape = routes[0].shape();
  shape.push_back(matrix_->outputs);
  return node(std::move(kernel), shape, {flat(x), routes[0], routes[1]});
}

mx::array Weights::embed(const mx::array& tokens) const {
  auto kernel = std::make_shared<EmbedKernel>(machine_);
  kernel->matrix = filled();
  kernel->rows = tokens.size();
  mx::Shape shape = tokens.shape();
  shape.push_back(matrix_->inputs);
  return node(std::move(kernel), shape, {as_indices(tokens)});
}

RmsNorm::RmsNorm(std::shared_ptr<Machine> machine, const mx::array& weight, float eps)
    : machine_(std::move(machine)) {
  require(weight.size() > 0, "an empty norm");
  mx::array floats = mx::contiguous(as_type(weight, mx::float32));
  floats.eval();
  const float* data = floats.data<float>();
  norm_ = std::make_shared<Norm>(Norm{{data, data + floats.size()}, eps});
}

mx::array RmsNorm::apply(const mx::array& x) const {
  auto kernel = std::make_shared<NormKernel>(machine_);
  kernel->norm = norm_;
  kernel->rows = count_rows(x, norm_->weight.size());
  return node(std::move(kernel), x.shape(), {flat(x)});
}

mx::array swiglu(std::shared_ptr<Machine> machine, const mx::array& gate, const mx::array& x) {
  const auto both =
      gate.shape() == x.shape() ? std::vector{gate, x} : mx::broadcast_arrays({gate, x});
  if (auto fused = fuse_linears(both, true)) return *fused;
  return activate(std::move(machine), nullptr, both);
}

mx::array gelu(std::shared_ptr<Machine> machine, const mx::array& x) {
  return activate(machine, machine->isa.gelu, {x});
}

mx::array silu(std::shared_ptr<Machine> machine, const mx::array& x) {
  return activate(machine, machine->isa.silu, {x});
}

std::optional<mx::array> fuse_linears(const std::vector<mx::array>& outputs, bool gated) {
  const auto* first = pending<LinearKernel>(outputs[0]);
  if (!first) return std::nullopt;
  const mx::array& rows = outputs[0].inputs()[0];
  auto fused = std::make_shared<LinearKernel>(first->machine);
  for (const mx::array& output : outputs) {
    const auto* part = pending<LinearKernel>(output);
    if (!part || part->matrices.size() > 1 || output.inputs()[0].id() != rows.id() ||
        part->machine != first->machine || part->norm != first->norm || part->rows != first->rows ||
        part->matrices[0]->rounding() != first->matrices[0]->rounding()) {
      return std::nullopt;
    }
    fused->matrices.push_back(part->matrices[0]);
    fused->width = gated ? part->width : fused->width + part->width;
  }
  fused->norm = first->norm;
  fused->rows = first->rows;
  fused->gated = gated;
  return node(fused, with_width(outputs[0].shape(), fused->width), {rows});
}

}  // namespace kflash

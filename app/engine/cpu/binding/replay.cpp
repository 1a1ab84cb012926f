#include "replay.h"

#include <map>
#include <string_view>
#include <unordered_map>

namespace kflash {
namespace {

constexpr int kLineFloats = kCacheLine / sizeof(float);
constexpr int kTokens = 0, kPositions = 1;  // the first two values

// An array that steps read: an input, a constant of the model, or a step's result.
struct Value {
  size_t size = 0, offset = 0;  // of a result, in the workspace
  int last_reader = -1;
  std::optional<mx::array> constant;
};

struct Step {
  std::shared_ptr<const Kernel> kernel;  // null for attention
  std::vector<int> inputs;
  int output;
  AttentionCall attention;
  int layer;
};

// The residual connections.
struct AddKernel final : Kernel {
  using Kernel::Kernel;
  const char* name() const override { return "KFlashAdd"; }

  void run(const Inputs& inputs, float* out) const override {
    machine->each_row(rows, size, [&](size_t row) {
      machine->isa.add(inputs.at(0) + row * size, inputs.at(1) + row * size, size,
                       out + row * size);
    });
  }

  int rows, size;
};

}  // namespace

struct Replay::Program {
  std::shared_ptr<Machine> machine;
  std::vector<Value> values{2};
  std::vector<Step> steps;  // the last gives the logits
  int body = 0;             // steps up to the last attention: all that a prompt needs
  int rows, layers;
  size_t workspace = 0;  // floats
  mx::Shape shape;       // of the logits
};

namespace {

using Program = Replay::Program;

struct NotOurs {};

// Turns a graph into steps, inputs first.
class Recorder {
 public:
  Recorder(Program& program, const mx::array& tokens, const mx::array& positions,
           const std::vector<Store*>& stores)
      : program_(program), seen_{{tokens.id(), kTokens}, {positions.id(), kPositions}} {
    for (int layer = 0; layer < std::ssize(stores); ++layer) {
      for (const mx::array& latest : stores[layer]->unfinished()) layers_[latest.id()] = layer;
    }
  }

  void record(const mx::array& logits) {
    const int result = value_of(logits);
    const auto& steps = program_.steps;
    const int attentions = std::ranges::count(steps, nullptr, &Step::kernel);
    if (attentions != program_.layers || program_.body == std::ssize(steps) ||
        steps.back().output != result) {
      throw NotOurs{};
    }
    place_results();
  }

 private:
  int value_of(const mx::array& array) {
    if (auto found = seen_.find(array.id()); found != seen_.end()) return found->second;
    return seen_[array.id()] = visit(array);
  }

  int visit(const mx::array& array) {
    if (!pending_primitive(array)) {
      if (!array.is_available() || !array.flags().row_contiguous) throw NotOurs{};
      program_.values.push_back({.constant = array});
      return program_.values.size() - 1;
    }
    if (array.dtype() != mx::float32) throw NotOurs{};
    if (const mx::array same = flat(array); same.id() != array.id()) return value_of(same);

    Step step{};
    if (const AttentionCall* call = pending_attention(array)) {
      if (!layers_.contains(array.id())) throw NotOurs{};
      step.attention = *call;
      step.layer = layers_[array.id()];
    } else if (std::string_view(array.primitive().name()) == "Add" && array.ndim()) {
      auto add = std::make_shared<AddKernel>(program_.machine);
      add->size = array.shape(-1);
      add->rows = array.size() / add->size;
      step.kernel = add;
    } else if (std::string_view(array.primitive().name()).starts_with("KFlash")) {
      step.kernel = std::static_pointer_cast<Kernel>(array.primitive_ptr());
    } else {
      throw NotOurs{};
    }
    for (const mx::array& input : array.inputs()) step.inputs.push_back(value_of(input));
    for (int input : step.inputs) program_.values[input].last_reader = program_.steps.size();
    step.output = program_.values.size();
    program_.values.push_back({.size = round_up(array.size(), kLineFloats)});
    program_.steps.push_back(step);
    if (!step.kernel) program_.body = program_.steps.size();
    return step.output;
  }

  // A result takes the place of a dead one of its size, so every layer reuses the first one's.
  void place_results() {
    std::multimap<size_t, size_t> unused;  // offsets by size
    for (int index = 0; index + 1 < std::ssize(program_.steps); ++index) {
      const Step& step = program_.steps[index];
      Value& result = program_.values[step.output];
      if (auto place = unused.find(result.size); place != unused.end()) {
        result.offset = unused.extract(place).mapped();
      } else {
        result.offset = std::exchange(program_.workspace, program_.workspace + result.size);
      }
      for (int input : step.inputs) {
        Value& value = program_.values[input];
        if (!value.size || value.last_reader != index) continue;
        unused.emplace(value.size, value.offset);
        value.last_reader = -1;
      }
    }
  }

  Program& program_;
  std::unordered_map<std::uintptr_t, int> seen_, layers_;
};

// Inputs: the tokens and the positions. The body's output is the workspace, which the rest takes
// as its third input; nothing else reads it.
struct ReplayKernel final : Kernel {
  ReplayKernel(std::shared_ptr<const Program> program, bool is_body)
      : Kernel(program->machine), program(std::move(program)), is_body(is_body) {}
  const char* name() const override { return "KFlashReplay"; }

  void run(const Inputs& inputs, float* out) const override {
    const auto start = reinterpret_cast<uintptr_t>(is_body ? out : inputs.at(2));
    float* const workspace = reinterpret_cast<float*>(round_up(start, kCacheLine));
    const auto steps = std::span(program->steps);
    auto pass = passes.begin();
    Inputs operands;
    for (const Step& step : is_body ? steps.first(program->body) : steps.subspan(program->body)) {
      operands.clear();
      for (int index : step.inputs) {
        const Value& value = program->values[index];
        operands.add(index <= kPositions ? inputs.at<void>(index)
                     : value.constant    ? value.constant->data<void>()
                                         : workspace + value.offset);
      }
      float* to = &step == &steps.back() ? out : workspace + program->values[step.output].offset;
      if (step.kernel) {
        step.kernel->run(operands, to);
        continue;
      }
      for (int row = 0; row < program->rows; row += pass++->parents.size()) {
        step.attention.run(*machine, operands, *pass, row, to);
      }
    }
  }

  const std::shared_ptr<const Program> program;
  const bool is_body;
  std::vector<Pass> passes;  // [attention step][sequence]
};

}  // namespace

std::optional<Replay> Replay::record(std::shared_ptr<Machine> machine, const mx::array& logits,
                                     const mx::array& tokens, const mx::array& positions,
                                     const std::vector<Store*>& stores) {
  auto program = std::make_shared<Program>();
  program->machine = std::move(machine);
  program->rows = tokens.size();
  program->layers = stores.size();
  program->shape = logits.shape();
  try {
    Recorder(*program, tokens, positions, stores).record(logits);
  } catch (NotOurs) {
    return std::nullopt;
  }
  return Replay(std::move(program));
}

mx::array Replay::run(const mx::array& tokens, const mx::array& positions,
                      const std::vector<std::vector<Store*>>& stores,
                      const std::vector<std::vector<int>>& parents) const {
  require(stores.size() == parents.size(), "expected one tree a sequence");
  size_t rows = 0;
  for (size_t sequence = 0; sequence < stores.size(); ++sequence) {
    require(std::ssize(stores[sequence]) == program_->layers, "expected one store a layer");
    rows += parents[sequence].size();
  }
  require(rows == size_t(program_->rows) && tokens.size() == rows && positions.size() == rows,
          "the pass was recorded for another number of rows");

  const std::vector given{as_type(tokens, mx::int32), as_type(positions, mx::int32)};
  std::vector<mx::array> inputs = given;
  auto body = std::make_shared<ReplayKernel>(program_, true);
  for (const Step& step : program_->steps) {
    for (size_t sequence = 0; !step.kernel && sequence < stores.size(); ++sequence) {
      Store& store = *stores[sequence][step.layer];
      body->passes.push_back(store.plan(step.attention, parents[sequence], inputs));
    }
  }
  const int size = program_->workspace + kLineFloats;
  const mx::array workspace = node(std::move(body), {size}, std::move(inputs));
  for (const auto& layers : stores) {
    for (Store* store : layers) store->written_by(workspace);
  }
  return node(std::make_shared<ReplayKernel>(program_, false), program_->shape,
              {given[0], given[1], workspace});
}

}  // namespace kflash

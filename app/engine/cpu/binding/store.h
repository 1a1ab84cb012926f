// RoPE and the key-value store as MLX operations. Their arrays are (1, heads, rows, features).
#pragma once

#include <optional>

#include "../core/attention.h"
#include "kernel.h"

namespace kflash {

// Where a kernel finds queries, keys or values among its inputs, and how to rotate them.
struct Operand {
  int heads, rows, size;
  int64_t head_stride, row_stride;
  int input = 0, offset = 0;
  std::shared_ptr<const Rotation> rotation;
  int positions_input = 0;

  Heads open(const Inputs& inputs, int first_row) const;
};

// One layer's attention, apart from the history and the tree that it meets.
struct AttentionCall {
  Operand operands[3];  // queries, keys and values
  float scale;
  int sinks_input = 0;
  int silent_rows = 0;  // these two as in `Attention`
  bool sees_ahead = false;

  // For the pass's rows, which start at `first_row` of the operands and of `out`.
  void run(Machine& machine, const Inputs& inputs, const Pass& pass, int first_row,
           float* out) const;
};

// The call that will compute `array`, if that is attention and has not been scheduled yet.
const AttentionCall* pending_attention(const mx::array& array);

class Rope {
 public:
  Rope(std::shared_ptr<Machine> machine, std::vector<float> frequencies, bool neighbours,
       float gain);
  mx::array apply(const mx::array& x, const mx::array& positions) const;

 private:
  std::shared_ptr<Machine> machine_;
  std::shared_ptr<const Rotation> rotation_;
};

class Store {
 public:
  Store(std::shared_ptr<Machine> machine, int window)
      : history(window), machine_(std::move(machine)) {}

  mx::array attend(const mx::array& queries, const mx::array& keys, const mx::array& values,
                   std::vector<int> parents, float scale, const std::optional<mx::array>& sinks);
  void append(const mx::array& keys, const mx::array& values);
  mx::array attend_block(const mx::array& queries, const mx::array& keys, const mx::array& values,
                         bool causal, float scale, const std::optional<mx::array>& sinks);
  // `attend` in two steps, for a node that does more. Adds what it must run after to `inputs`.
  Pass plan(const AttentionCall& call, std::vector<int> parents, std::vector<mx::array>& inputs);
  void written_by(const mx::array& node) { latest_ = node; }

  Store copy();
  std::vector<mx::array> unfinished() const;

  History history;

 private:
  // `call` has its scale and its kind; the arrays add the rest.
  mx::array run(AttentionCall call, const mx::array& queries, const mx::array& keys,
                const mx::array& values, std::vector<int> parents,
                const std::optional<mx::array>& sinks);

  std::shared_ptr<Machine> machine_;
  // Passes write in place, so each takes the one before as an input to run after it.
  std::optional<mx::array> latest_;
};

}  // namespace kflash

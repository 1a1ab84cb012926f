// A model's pass, recorded once from its lazy graph and then run without Python or MLX's
// bookkeeping, which for a small model cost as much as the arithmetic.
#pragma once

#include <optional>

#include "store.h"

namespace kflash {

class Replay {
 public:
  // `logits` is the unevaluated graph of one pass over `stores`, each used once. Its only changing
  // inputs must be `tokens` and `positions`. Empty if the graph has an operation that is not ours.
  static std::optional<Replay> record(std::shared_ptr<Machine> machine, const mx::array& logits,
                                      const mx::array& tokens, const mx::array& positions,
                                      const std::vector<Store*>& stores);

  // The same pass over as many rows, which are the trees of one or more sequences in turn.
  // `stores` is [sequence][layer].
  mx::array run(const mx::array& tokens, const mx::array& positions,
                const std::vector<std::vector<Store*>>& stores,
                const std::vector<std::vector<int>>& parents) const;

  struct Program;

 private:
  explicit Replay(std::shared_ptr<const Program> program) : program_(std::move(program)) {}

  std::shared_ptr<const Program> program_;
};

}  // namespace kflash

// The best tokens of each row of logits, as an MLX operation.
#pragma once

#include "kernel.h"

namespace kflash {

// (rows, tokens) to (rows, count, 2): a token and its probability, best first. The probabilities
// are NaN if the row's logits are not numbers.
mx::array likeliest(std::shared_ptr<Machine> machine, const mx::array& logits, int count);

}  // namespace kflash

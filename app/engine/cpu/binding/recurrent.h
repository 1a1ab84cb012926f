// Recurrent layers as MLX operations.
#pragma once

#include <optional>

#include "../core/recurrence.h"
#include "kernel.h"

namespace kflash {

// The fields of `Steps` in backend.py.
using StepArrays = std::tuple<mx::array, mx::array, mx::array, mx::array, mx::array, bool>;

mx::array recur(std::shared_ptr<Machine> machine, const StepArrays& steps,
                const std::optional<mx::array>& state, std::vector<int> parents);
mx::array advance(std::shared_ptr<Machine> machine, const StepArrays& steps,
                  const std::optional<mx::array>& state, std::vector<int> rows);
// x: (batch, length, channels). taps: (width, channels).
mx::array convolve(std::shared_ptr<Machine> machine, const mx::array& x, const mx::array& taps,
                   const std::optional<mx::array>& bias);

}  // namespace kflash

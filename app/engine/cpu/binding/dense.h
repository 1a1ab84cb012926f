// Linear layers, embeddings, experts, RMSNorm and activations as MLX operations.
#pragma once

#include <optional>

#include "../core/linear.h"
#include "kernel.h"

namespace kflash {

class Weights {
 public:
  // Without scales and offsets the weights are floats.
  Weights(std::shared_ptr<Machine> machine, Arena& arena, const mx::array& weights,
          const std::optional<mx::array>& scales, const std::optional<mx::array>& offsets,
          const std::optional<mx::array>& bias, int bits, int group);

  mx::array linear(const mx::array& x) const;
  // As mlx-lm's SwitchLinear: x is (..., rows, inputs), and `...` broadcasts with the indices.
  mx::array experts(const mx::array& x, const mx::array& indices) const;
  mx::array embed(const mx::array& tokens) const;

  const Matrix& matrix() const { return *matrix_; }
  // Evaluating this reads the arrays, repacks them and lets them go. The first use does so too.
  const mx::array& packed() const { return *packed_; }

 private:
  std::shared_ptr<const Matrix> filled() const;

  std::shared_ptr<Machine> machine_;
  std::shared_ptr<Matrix> matrix_;
  mutable std::optional<mx::array> packed_;
};

class RmsNorm {
 public:
  RmsNorm(std::shared_ptr<Machine> machine, const mx::array& weight, float eps);
  mx::array apply(const mx::array& x) const;

 private:
  std::shared_ptr<Machine> machine_;
  std::shared_ptr<const Norm> norm_;
};

mx::array swiglu(std::shared_ptr<Machine> machine, const mx::array& gate, const mx::array& x);
mx::array silu(std::shared_ptr<Machine> machine, const mx::array& x);
mx::array gelu(std::shared_ptr<Machine> machine, const mx::array& x);

// If these are pending linear layers over the same rows: one operation for all of them, whose
// rows are theirs side by side or, if `gated`, SwiGLU of the two.
std::optional<mx::array> fuse_linears(const std::vector<mx::array>& outputs, bool gated);

}  // namespace kflash

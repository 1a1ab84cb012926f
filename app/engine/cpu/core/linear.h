// Rows times matrices, with the operations that usually surround them.
#pragma once

#include <span>

#include "matrix.h"

namespace kflash {

struct Norm {
  std::vector<float> weight;
  float eps;
};

// One row of the result: where it comes from, which expert it meets and where it goes.
struct Route {
  const float* x;
  int expert;
  float* out;
};

struct Projection {
  // They round their inputs alike, and their outputs lie side by side in each row.
  std::vector<const Matrix*> matrices;
  const Norm* norm = nullptr;  // applied to each row first
  bool gated = false;          // the output is instead SwiGLU of the two matrices' outputs
};

// Routes to the same expert should be neighbours: they then share one reading of its weights.
void project(Machine& machine, const Projection& projection, std::span<const Route> routes);

}  // namespace kflash

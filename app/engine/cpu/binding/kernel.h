// What joins the kernels to MLX's lazy graph.
#pragma once

#include <memory>
#include <vector>

#include "../core/machine.h"
#include "mlx/primitives.h"

namespace kflash {

namespace mx = mlx::core;

// The data of a kernel's inputs, each in row-major order.
class Inputs {
 public:
  Inputs() = default;
  explicit Inputs(const std::vector<mx::array>& arrays);

  void clear() { data_.clear(); }
  void add(const void* row_major) { data_.push_back(row_major); }

  // Copies the inputs that are laid out otherwise. Call it once they have been computed.
  void gather();

  template <class T = float>
  const T* at(int index) const {
    return static_cast<const T*>(data_[index]);
  }

 private:
  struct Strided {
    int index;
    mx::Shape shape;
    mx::Strides strides;
    std::vector<uint32_t> copy;
  };
  std::vector<const void*> data_;
  std::vector<Strided> strided_;
};

// A graph node with a row-major float32 output. Inputs that may be strided have 4-byte elements.
class Kernel : public mx::UnaryPrimitive {
 public:
  explicit Kernel(std::shared_ptr<Machine> machine);

  void eval_cpu(const std::vector<mx::array>& inputs, mx::array& out) final;
  void eval_gpu(const std::vector<mx::array>&, mx::array&) final;

  // Runs on the stream's thread, after every operation that was scheduled before it.
  virtual void run(const Inputs& inputs, float* out) const = 0;

  const std::shared_ptr<Machine> machine;
};

inline mx::array node(std::shared_ptr<Kernel> kernel, mx::Shape shape,
                      std::vector<mx::array> inputs) {
  return mx::array(std::move(shape), mx::float32, std::move(kernel), std::move(inputs));
}

// The primitive that will compute `array`, if it has not been scheduled yet.
//
// Operations fuse by looking at this and reading that primitive's inputs instead. The skipped
// node is never evaluated unless something else needs it, and both routes give the same bits.
mx::Primitive* pending_primitive(const mx::array& array);

template <class K>
const K* pending(const mx::array& array) {
  const mx::Primitive* primitive = pending_primitive(array);
  return primitive && typeid(*primitive) == typeid(K) ? static_cast<const K*>(primitive) : nullptr;
}

// An array as strides over the row-major data of `base`.
struct View {
  mx::array base;
  mx::Strides strides;
};

// Looks through pending reshapes and transposes; with `whole_rows` the last stride is 1.
View view_of(const mx::array& array, bool whole_rows = false);

// An array with the same row-major float32 data and as few operations to run as can be.
mx::array flat(const mx::array& array);

mx::array as_type(const mx::array& array, mx::Dtype type);

}  // namespace kflash

#include "kernel.h"

#include <cstring>
#include <string_view>

#include "mlx/ops.h"
#include "mlx/scheduler.h"

namespace kflash {
namespace {

// MLX allocates outputs ahead of the arithmetic, until some number of tasks are in flight.
// Counting a task for every so many bytes bounds the memory that a long prompt takes.
constexpr size_t kBytesPerTask = 1 << 20;

mx::Strides row_major(const mx::Shape& shape) {
  mx::Strides strides(shape.size(), 1);
  for (int axis = int(shape.size()) - 1; axis > 0; --axis) {
    strides[axis - 1] = strides[axis] * shape[axis];
  }
  return strides;
}

bool is_row_major(const mx::Shape& shape, const mx::Strides& strides) {
  const mx::Strides wanted = row_major(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1 && strides[axis] != wanted[axis]) return false;
  }
  return true;
}

void copy_strided(const uint32_t* from, const int* shape, const int64_t* strides, int axes,
                  std::vector<uint32_t>& to) {
  if (axes == 0) return to.push_back(*from);
  if (axes == 1 && *strides == 1) return void(to.insert(to.end(), from, from + *shape));
  for (int i = 0; i < *shape; ++i) {
    copy_strided(from + i * *strides, shape + 1, strides + 1, axes - 1, to);
  }
}

}  // namespace

Inputs::Inputs(const std::vector<mx::array>& arrays) {
  data_.reserve(arrays.size());
  for (const mx::array& array : arrays) {
    if (!array.flags().row_contiguous) {
      strided_.push_back({int(data_.size()), array.shape(), array.strides(), {}});
    }
    data_.push_back(array.data<void>());
  }
}

void Inputs::gather() {
  for (Strided& input : strided_) {
    copy_strided(at<uint32_t>(input.index), input.shape.data(), input.strides.data(),
                 input.shape.size(), input.copy);
    data_[input.index] = input.copy.data();
  }
}

Kernel::Kernel(std::shared_ptr<Machine> machine)
    : UnaryPrimitive(mx::default_stream(mx::Device::cpu)), machine(std::move(machine)) {}

void Kernel::eval_cpu(const std::vector<mx::array>& inputs, mx::array& out) {
  out.set_data(mx::allocator::malloc(out.nbytes()));
  if (out.size() == 0) return;
  const int tasks = out.nbytes() / kBytesPerTask;
  for (int i = 0; i < tasks; ++i) mx::scheduler::notify_new_task(stream());
  // MLX keeps the inputs' buffers alive until this has run.
  mx::scheduler::enqueue(stream(), [self = std::static_pointer_cast<Kernel>(out.primitive_ptr()),
                                    data = Inputs(inputs), to = out.data<float>()]() mutable {
    data.gather();
    self->run(data, to);
  });
  if (!tasks) return;
  mx::scheduler::enqueue(stream(), [tasks, stream = stream()] {
    for (int i = 0; i < tasks; ++i) mx::scheduler::notify_task_completion(stream);
  });
}

void Kernel::eval_gpu(const std::vector<mx::array>&, mx::array&) {
  throw std::logic_error("a CPU kernel was scheduled on a GPU");
}

mx::Primitive* pending_primitive(const mx::array& array) {
  return array.status() == mx::array::unscheduled ? array.primitive_ptr().get() : nullptr;
}

View view_of(const mx::array& array, bool whole_rows) {
  mx::Primitive* primitive = pending_primitive(array);
  // By name, as MLX does not export these classes' type information.
  const std::string_view name = primitive ? primitive->name() : "";
  if (name == "Transpose") {
    View source = view_of(array.inputs()[0]);
    mx::Strides strides;
    for (int axis : static_cast<mx::Transpose*>(primitive)->state()) {
      strides.push_back(source.strides[axis]);
    }
    if (!whole_rows || strides.back() == 1) return {source.base, strides};
  } else if (name == "Reshape") {
    return {flat(array.inputs()[0]), row_major(array.shape())};
  }
  return {array, row_major(array.shape())};
}

mx::array flat(const mx::array& array) {
  View view = view_of(as_type(array, mx::float32));
  return is_row_major(array.shape(), view.strides) ? view.base : array;
}

mx::array as_type(const mx::array& array, mx::Dtype type) {
  return array.dtype() == type ? array : mx::astype(array, type);
}

}  // namespace kflash

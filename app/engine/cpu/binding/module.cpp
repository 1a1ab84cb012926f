// The Python module; _native.pyi describes it.
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "dense.h"
#include "likeliest.h"
#include "recurrent.h"
#include "replay.h"

namespace nb = nanobind;
using namespace kflash;

namespace {

// Python holds the machine through this, so that a kernel that outlives the last Python reference
// can be freed on MLX's thread without the interpreter's lock.
struct MachineHandle {
  MachineHandle(const std::string& name, int threads) {
    require(threads > 0, "a machine needs a thread");
    for (const Isa* isa : supported_isas()) {
      if (name == isa->name) machine = std::make_shared<Machine>(*isa, threads);
    }
    require(machine != nullptr, "this CPU does not have that instruction set");
  }

  std::shared_ptr<Machine> machine;
};

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const Isa* isa : supported_isas()) names.push_back(isa->name);
  return names;
}

// Makes a T on the handle's machine.
template <class T, class... Arguments>
T make(const MachineHandle& handle, Arguments... arguments) {
  return T(handle.machine, arguments...);
}

// Makes a method of a function whose first argument is the machine.
template <class Result, class... Arguments>
auto on_machine(Result (*function)(std::shared_ptr<Machine>, Arguments...)) {
  return [function](const MachineHandle& handle, Arguments... arguments) {
    return function(handle.machine, arguments...);
  };
}

}  // namespace

NB_MODULE(_native, module) {
  using Array = const mx::array&;
  using MaybeArray = const std::optional<mx::array>&;
  using Unlocked = nb::call_guard<nb::gil_scoped_release>;

  module.def("instruction_sets", instruction_sets);
  nb::class_<Arena>(module, "Arena");

  nb::class_<MachineHandle>(module, "Machine")
      .def(nb::init<const std::string&, int>())
      .def_static("new_arena", [] { return Arena(); })
      .def("weights", make<Weights, Arena&, Array, MaybeArray, MaybeArray, MaybeArray, int, int>)
      .def("rms_norm", make<RmsNorm, Array, float>, Unlocked())
      .def("rope", make<Rope, std::vector<float>, bool, float>)
      .def("store", make<Store, int>)
      .def("record", on_machine(Replay::record))
      .def("recur", on_machine(recur))
      .def("advance", on_machine(advance))
      .def("convolve", on_machine(convolve))
      .def("likeliest", on_machine(likeliest))
      .def("silu", on_machine(silu))
      .def("gelu", on_machine(gelu))
      .def("swiglu", on_machine(swiglu));

  nb::class_<Weights>(module, "Weights")
      .def("linear", &Weights::linear)
      .def("experts", &Weights::experts)
      .def("embed", &Weights::embed)
      .def_prop_ro("packed", &Weights::packed, nb::rv_policy::copy)
      .def_prop_ro("outputs", [](const Weights& weights) { return weights.matrix().outputs; })
      .def_prop_ro("nbytes", [](const Weights& weights) { return weights.matrix().nbytes(); });

  nb::class_<RmsNorm>(module, "RmsNorm").def("apply", &RmsNorm::apply);
  nb::class_<Rope>(module, "Rope").def("apply", &Rope::apply);
  nb::class_<Replay>(module, "Replay").def("run", &Replay::run);

  nb::class_<Store>(module, "Store")
      .def("attend", &Store::attend)
      .def("append", &Store::append)
      .def("attend_block", &Store::attend_block)
      .def("copy", &Store::copy, Unlocked())
      .def("pending", &Store::unfinished)
      .def("commit", [](Store& store, const std::vector<int>& rows) { store.history.commit(rows); })
      .def("trim", [](Store& store, int length) { store.history.trim(length); })
      .def_prop_ro("length", [](const Store& store) { return store.history.length(); })
      .def_prop_ro("nbytes", [](const Store& store) { return store.history.nbytes(); });
}

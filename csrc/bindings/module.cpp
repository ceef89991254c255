#include <pybind11/stl.h>

#include <atomic>

#include "bindings/arrays.h"
#include "core/context.h"
#include "kernels/dispatch.h"

namespace {

std::atomic<int> thread_limit{0};  // 0 until Python has counted the CPUs

void check_signals() {
  const pybind11::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw pybind11::error_already_set();
}

}  // namespace

// threadpoolctl recognises the library by this symbol.
extern "C" PYBIND11_EXPORT int fastelm_thread_limit() { return thread_limit; }

PYBIND11_MODULE(_cpu, module) {
  using namespace fastelm;
  using namespace fastelm::bindings;

  module.attr("WHY_NO_CUDA") = FASTELM_WHY_NO_CUDA;
  module.def("thread_limit", fastelm_thread_limit);
  module.def("set_thread_limit", [](int threads) { thread_limit = threads; });

  module.def("runnable_kernels", [] {
    std::vector<std::string> names;
    for (const Kernels& table : runnable_kernels()) names.push_back(table.name);
    return names;
  });
  module.def("active_kernels", [] { return active_kernels().name; });
  module.def("use_kernels", use_kernels);

  py::class_<Context>(module, "Context").def(py::init([](int threads) {
    return new Context(threads, check_signals);
  }));

  bind_input(module);
  bind_features(module);
  bind_thresholds(module);
  bind_trees(module);
  bind_series(module);
  bind_updates(module);
  bind_algebra(module);
}

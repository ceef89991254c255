#include "core/lapack.h"

#include <algorithm>

#include "bindings/arrays.h"

namespace fastelm::bindings {
namespace {

// A capsule's name is the routine's C signature. Its integers may be of either width.
template <class... Arguments>
void load(const char* library, const char* name, void (*&routine)(Arguments...)) {
  const auto capsule = py::module_::import(library).attr("__pyx_capi__")[name].cast<py::capsule>();
  const std::string signature = capsule.name();
  const auto pointers = std::count(signature.begin(), signature.end(), '*');
  if (signature.rfind("void (", 0) != 0 || pointers != sizeof...(Arguments)) {
    throw py::import_error("SciPy's " + std::string(name) +
                           " has an unexpected signature: " + signature);
  }
  routine = reinterpret_cast<void (*)(Arguments...)>(capsule.get_pointer());
}

}  // namespace

// On first use, because importing SciPy takes longer than the rest of fastelm. Needs the GIL.
void load_lapack() {
  static bool loaded = false;
  if (loaded) return;
  const char *blas = "scipy.linalg.cython_blas", *solvers = "scipy.linalg.cython_lapack";
  Lapack table;
  load(blas, "dgemm", table.dgemm);
  load(blas, "dsyrk", table.dsyrk);
  load(blas, "dtrsm", table.dtrsm);
  load(blas, "strsm", table.strsm);
  load(solvers, "spotrf", table.spotrf);
  load(solvers, "dpotrf", table.dpotrf);
  load(solvers, "dgeqrf", table.dgeqrf);
  load(solvers, "dorgqr", table.dorgqr);
  load(solvers, "dgesvd", table.dgesvd);
  load(solvers, "dtpqrt", table.dtpqrt);
  load(solvers, "dtpmqrt", table.dtpmqrt);
  if (!loaded) lapack = table;  // an import lets other threads run, and one may have finished
  loaded = true;
}

}  // namespace fastelm::bindings

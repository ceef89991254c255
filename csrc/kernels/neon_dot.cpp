#include "kernels/neon.h"

namespace fastelm {

Kernels neon_dot_kernels() {
  return make_table<Int8, Float, Double>("neon-dot", sweep_kernels<Pairs>());
}

}  // namespace fastelm

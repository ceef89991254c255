#include "kernels/zmm.h"

namespace fastelm {

Kernels avx512_kernels() { return table_without_vnni<Integers, Float, Double>("avx512"); }

}  // namespace fastelm

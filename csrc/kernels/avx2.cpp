#include "kernels/ymm.h"

namespace fastelm {

Kernels avx2_kernels() { return table_without_vnni<Integers, Float, Double>("avx2"); }

}  // namespace fastelm

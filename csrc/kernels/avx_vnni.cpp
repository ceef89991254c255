#define FASTELM_VNNI
#include "kernels/ymm.h"

namespace fastelm {

Kernels avx_vnni_kernels() { return table_with_vnni<Integers, Float, Double>("avx-vnni"); }

}  // namespace fastelm

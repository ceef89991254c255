#define FASTELM_VNNI
#include "kernels/zmm.h"

namespace fastelm {

Kernels avx512_vnni_kernels() { return table_with_vnni<Integers, Float, Double>("avx512-vnni"); }

}  // namespace fastelm

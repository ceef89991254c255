#pragma once

#include <string>
#include <vector>

#include "kernels/kernels.h"

namespace fastelm {

// The tables that this CPU can run, fastest first.
const std::vector<Kernels>& runnable_kernels();

// The table that new work uses: the fastest, unless `use_kernels` chose another.
const Kernels& active_kernels();
void use_kernels(const std::string& name);

}  // namespace fastelm

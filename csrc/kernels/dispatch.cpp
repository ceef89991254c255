#include "kernels/dispatch.h"

#include <atomic>
#include <stdexcept>

#if defined(FASTELM_ARM) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace fastelm {
namespace {

std::vector<Kernels> detect() {
  std::vector<Kernels> tables;
#if defined(FASTELM_X86)
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl")) {
    if (__builtin_cpu_supports("avx512vnni")) tables.push_back(avx512_vnni_kernels());
    tables.push_back(avx512_kernels());
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    tables.push_back(avx2_kernels());
  }
#elif defined(FASTELM_ARM) && defined(__linux__)
  if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) tables.push_back(neon_dot_kernels());
#elif defined(FASTELM_ARM) && defined(__APPLE__)
  tables.push_back(neon_dot_kernels());  // every Arm Mac has dot products
#endif
  tables.push_back(portable_kernels());
  return tables;
}

std::atomic<std::size_t> active{0};

}  // namespace

const std::vector<Kernels>& runnable_kernels() {
  static const std::vector<Kernels> tables = detect();
  return tables;
}

const Kernels& active_kernels() { return runnable_kernels()[active]; }

void use_kernels(const std::string& name) {
  const auto& tables = runnable_kernels();
  for (std::size_t i = 0; i < tables.size(); ++i) {
    if (name == tables[i].name) {
      active = i;
      return;
    }
  }
  throw std::invalid_argument("this CPU cannot run the kernels '" + name + "'");
}

}  // namespace fastelm

#include "kernels/dispatch.h"

#include <atomic>
#include <stdexcept>

#if defined(FASTELM_X86)
#include <cpuid.h>
#elif defined(FASTELM_ARM) && defined(__linux__)
#include <sys/auxv.h>
#elif defined(FASTELM_ARM) && defined(__APPLE__)
#include <sys/sysctl.h>
#endif

namespace fastelm {
namespace {

std::vector<Kernels> detect() {
  std::vector<Kernels> tables;
  [[maybe_unused]] const auto add = [&](bool runnable, Kernels (*table)()) {
    if (runnable) tables.push_back(table());
  };
#if defined(FASTELM_EMULATED)
  for (auto table : {avx512_vnni_kernels, avx_vnni_kernels, avx512_kernels}) add(true, table);
#elif defined(FASTELM_X86)
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  const bool avx512 = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl");
  add(avx512 && __builtin_cpu_supports("avx512vnni"), avx512_vnni_kernels);
#ifdef FASTELM_AVX_VNNI
  unsigned eax = 0, ebx, ecx, edx;
  __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx);
  add(avx2 && (eax & bit_AVXVNNI), avx_vnni_kernels);
#endif
  add(avx512, avx512_kernels);
  add(avx2, avx2_kernels);
#elif defined(FASTELM_ARM)
#if defined(__linux__)
  const bool dot = getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
  [[maybe_unused]] const bool i8mm = getauxval(AT_HWCAP2) & (1 << 13);  // HWCAP2_I8MM
#elif defined(__APPLE__)
  int i8mm = 0;
  std::size_t size = sizeof i8mm;
  sysctlbyname("hw.optional.arm.FEAT_I8MM", &i8mm, &size, nullptr, 0);
  const bool dot = true;  // on every Arm Mac
#else
  [[maybe_unused]] const bool dot = false, i8mm = false;
#endif
#ifdef FASTELM_NEON_I8MM
  add(dot && i8mm, neon_i8mm_kernels);
#endif
  add(dot, neon_dot_kernels);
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
  std::string names;
  for (std::size_t i = 0; i < tables.size(); ++i) {
    if (name == tables[i].name) {
      active = i;
      return;
    }
    names += (i ? ", " : "") + std::string(tables[i].name);
  }
  throw std::invalid_argument("FASTELM_KERNELS must name kernels that this CPU runs (" + names +
                              "), not '" + name + "'");
}

}  // namespace fastelm

#include "kernels/dispatch.h"

#include <atomic>
#include <stdexcept>

#if defined(FASTELM_X86) && defined(_MSC_VER)
#include <immintrin.h>
#include <intrin.h>
#elif defined(FASTELM_X86)
#include <cpuid.h>
#elif defined(FASTELM_ARM) && defined(__linux__)
#include <sys/auxv.h>
#elif defined(FASTELM_ARM) && defined(__APPLE__)
#include <sys/sysctl.h>
#endif

namespace fastelm {
namespace {

#if defined(FASTELM_X86)
enum Register { kEax, kEbx, kEcx };

// Whether CPUID reports all of some features, by their bits.
bool reports(int leaf, int subleaf, Register where, unsigned bits) {
#if defined(_MSC_VER)
  int registers[4];
  __cpuid(registers, 0);
  if (registers[kEax] < leaf) return false;
  __cpuidex(registers, leaf, subleaf);
#else
  unsigned registers[4] = {};
  __get_cpuid_count(leaf, subleaf, registers, registers + 1, registers + 2, registers + 3);
#endif
  return (registers[where] & bits) == bits;
}

// Whether the operating system saves these sets of registers, by their bits in XCR0.
bool saves(unsigned bits) {
  if (!reports(1, 0, kEcx, 1u << 27)) return false;  // OSXSAVE
#if defined(_MSC_VER)
  const auto saved = unsigned(_xgetbv(0));
#else
  unsigned saved;
  __asm__ volatile("xgetbv" : "=a"(saved) : "c"(0) : "edx");
#endif
  return (saved & bits) == bits;
}
#endif

std::vector<Kernels> detect() {
  std::vector<Kernels> tables;
  [[maybe_unused]] const auto add = [&](bool runnable, Kernels (*table)()) {
    if (runnable) tables.push_back(table());
  };
#if defined(FASTELM_EMULATED)
  for (auto table : {avx512_vnni_kernels, avx_vnni_kernels, avx512_kernels}) add(true, table);
#elif defined(FASTELM_X86)
  constexpr unsigned kFma = 1u << 12, kAvx2 = 1u << 5, kAvxVnni = 1u << 4, kAvx512Vnni = 1u << 11;
  constexpr unsigned kAvx512 = 1u << 16 | 1u << 17 | 1u << 30 | 1u << 31;  // F, DQ, BW and VL
  const bool avx2 = saves(0x06) && reports(1, 0, kEcx, kFma) && reports(7, 0, kEbx, kAvx2);
  const bool avx512 = avx2 && saves(0xe6) && reports(7, 0, kEbx, kAvx512);
  [[maybe_unused]] const bool avx_vnni = avx2 && reports(7, 1, kEax, kAvxVnni);
  add(avx512 && reports(7, 0, kEcx, kAvx512Vnni), avx512_vnni_kernels);
#ifdef FASTELM_AVX_VNNI
  add(avx_vnni, avx_vnni_kernels);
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

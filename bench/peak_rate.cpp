// One x86 core's peak rates: multiply-adds on registers, with nothing else to do.
#include <chrono>
#include <cstdio>

// Twelve independent copies of some instructions, in which \r is the number of their register.
#define TWELVE(instructions)                                                                       \
  [] {                                                                                             \
    __asm__ volatile(".irp r,0,1,2,3,4,5,6,7,8,9,10,11\n" instructions "\n.endr" ::                \
                         : "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", \
                           "xmm9", "xmm10", "xmm11", "xmm13");                                     \
  }

template <class Twelve>
void report(const char* kind, int operations, Twelve twelve) {
  constexpr long kRounds = 100'000'000;
  __asm__ volatile("vzeroall");
  const auto start = std::chrono::steady_clock::now();
  for (long i = 0; i < kRounds; ++i) twelve();
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  std::printf("%-20s %4.0f Gop/s\n", kind, 12e-9 * kRounds * operations / seconds.count());
}

int main() {
  report("AVX2 small bytes", 64,
         TWELVE("vpmaddubsw %%ymm14,%%ymm15,%%ymm13\nvpaddw %%ymm13,%%ymm\\r,%%ymm\\r"));
  report("AVX2 int16", 32,
         TWELVE("vpmaddwd %%ymm14,%%ymm15,%%ymm13\nvpaddd %%ymm13,%%ymm\\r,%%ymm\\r"));
  report("AVX2 float32", 16, TWELVE("vfmadd231ps %%ymm14,%%ymm15,%%ymm\\r"));
  if (!__builtin_cpu_supports("avx512vnni")) return 0;
  report("AVX-512 VNNI int8", 128, TWELVE("vpdpbusd %%zmm14,%%zmm15,%%zmm\\r"));
  report("AVX-512 VNNI int16", 64, TWELVE("vpdpwssd %%zmm14,%%zmm15,%%zmm\\r"));
  report("AVX-512 float32", 32, TWELVE("vfmadd231ps %%zmm14,%%zmm15,%%zmm\\r"));
}

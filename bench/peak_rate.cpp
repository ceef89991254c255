// One core's peak rates with AVX-512: multiply-adds on registers, with nothing else to do.
#include <chrono>
#include <cstdio>

#define TWELVE(instruction)                                                                      \
  __asm__ volatile(".irp r,0,1,2,3,4,5,6,7,8,9,10,11\n" instruction                              \
                   " %%zmm14,%%zmm15,%%zmm\\r\n"                                                 \
                   ".endr" ::                                                                    \
                       : "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", \
                         "xmm9", "xmm10", "xmm11")

template <class Twelve>
void report(const char* type, int operations, Twelve twelve) {
  constexpr long kRounds = 200'000'000;
  __asm__ volatile("vzeroall");
  const auto start = std::chrono::steady_clock::now();
  for (long i = 0; i < kRounds; ++i) twelve();
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  std::printf("%-8s %4.0f Gop/s\n", type, 12e-9 * kRounds * operations / seconds.count());
}

int main() {
  report("int8", 128, [] { TWELVE("vpdpbusd"); });
  report("float64", 16, [] { TWELVE("vfmadd231pd"); });
}

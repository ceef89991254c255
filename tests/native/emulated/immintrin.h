// Stands in for the compiler's header, so that any CPU can run the x86 kernels. Needs SIMDe.
#pragma once

#define SIMDE_ENABLE_NATIVE_ALIASES
#define SIMDE_NO_NATIVE
#include <simde/x86/avx512.h>

// AVX-VNNI is another encoding of AVX-512's instructions.
#define _mm256_dpbusd_avx_epi32 simde_mm256_dpbusd_epi32
#define _mm256_dpwssd_avx_epi32 simde_mm256_dpwssd_epi32

// SIMDe 0.7.4 gives this alias the wrong arguments.
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16

// It lacks this one.
static inline simde__m512d _mm512_maskz_cvtps_pd(simde__mmask8 mask, simde__m256 singles) {
  float narrow[8];
  double wide[8];
  simde_mm256_storeu_ps(narrow, singles);
  for (int lane = 0; lane < 8; ++lane) wide[lane] = mask >> lane & 1 ? narrow[lane] : 0;
  return simde_mm512_loadu_pd(wide);
}

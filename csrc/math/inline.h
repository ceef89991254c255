// Functions shared between files that are compiled for different instruction sets are always
// inlined. Otherwise the linker may keep the AVX-512 copy and hand it to every caller.
#pragma once

#if defined(__CUDACC__)
#define FASTELM_INLINE __host__ __device__ __forceinline__
#elif defined(_MSC_VER)
#define FASTELM_INLINE __forceinline
#else
#define FASTELM_INLINE inline __attribute__((always_inline))
#endif

#if defined(__GNUC__) && !defined(__CUDACC__)
#define FASTELM_UNROLL _Pragma("GCC unroll 16")
#else
#define FASTELM_UNROLL
#endif

namespace fastelm {

FASTELM_INLINE void prefetch([[maybe_unused]] const void* address) {
#if defined(__GNUC__) && !defined(__CUDACC__)
  __builtin_prefetch(address, 0, 2);
#endif
}

}  // namespace fastelm

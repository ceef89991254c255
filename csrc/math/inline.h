// Functions shared between files that are compiled for different instruction sets are always
// inlined. Otherwise the linker may keep the AVX-512 copy and hand it to every caller.
#pragma once

#include <cstddef>
#include <cstdint>

#if defined(__CUDACC__)
#define FASTELM_INLINE __host__ __device__ __forceinline__
#elif defined(_MSC_VER)
#define FASTELM_INLINE __forceinline
#else
#define FASTELM_INLINE inline __attribute__((always_inline))
#endif

#if defined(__GNUC__) && !defined(__CUDACC__)
#define FASTELM_UNROLL _Pragma("GCC unroll 32")
// For a loop of one vector's length, which GCC would otherwise unroll before it could vectorise.
#define FASTELM_VECTOR _Pragma("GCC unroll 4")
// For a loop over several chains of sums. Unrolled, GCC would finish each chain before the next.
#define FASTELM_ROLLED _Pragma("GCC unroll 1")
#elif defined(__CUDA_ARCH__)
#define FASTELM_UNROLL _Pragma("unroll")
#else
#define FASTELM_UNROLL
#define FASTELM_VECTOR
#define FASTELM_ROLLED
#endif

namespace fastelm {

// Hints that the memory `ahead` bytes past an address will be read; it need not exist. Data for
// later goes to the L2 cache, data for very soon to the L1.
enum Urgency { kLater = 2, kSoon = 3 };

template <Urgency When = kLater>
FASTELM_INLINE void prefetch([[maybe_unused]] const void* address,
                             [[maybe_unused]] std::ptrdiff_t ahead = 0) {
#if defined(__GNUC__) && !defined(__CUDACC__)
  __builtin_prefetch(reinterpret_cast<const void*>(std::uintptr_t(address) + ahead), 0, When);
#endif
}

}  // namespace fastelm

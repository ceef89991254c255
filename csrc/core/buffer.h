#pragma once

#include <memory>
#include <new>
#include <utility>

#include "core/matrix.h"

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace fastelm {

// Uninitialised, cache-aligned memory that only grows, so that a loop over tiles allocates once.
class Buffer {
 public:
  // Earlier contents are lost if it has to grow.
  template <class T>
  T* reserve(Index count) {
    const std::size_t bytes = std::size_t(count) * sizeof(T);
    if (bytes > capacity_) grow(bytes);
    return static_cast<T*>(aligned_);
  }

  // Points each of several arrays to a cache-aligned part of the memory.
  class Carver {
   public:
    template <class T>
    void operator()(T*& array, Index count) {
      array = start_ ? reinterpret_cast<T*>(start_ + bytes_) : nullptr;
      bytes_ += round_up(count * Index(sizeof(T)), kCacheLine);
    }

   private:
    friend Buffer;
    explicit Carver(char* start) : start_(start) {}
    char* start_;
    Index bytes_ = 0;
  };

  // Calls layout(carver) twice: to measure the arrays, and then to place them.
  template <class Layout>
  void carve(Layout layout) {
    Carver measure(nullptr);
    layout(measure);
    Carver place(reserve<char>(measure.bytes_));
    layout(place);
  }

  // Takes the other's memory if that is small enough to keep around.
  void adopt_if_small(Buffer& other) {
    if (other.capacity_ < kHugePage) std::swap(*this, other);
  }

 private:
  static constexpr std::size_t kCacheLine = 64, kHugePage = 2 << 20;

  void grow(std::size_t bytes) {
    const std::size_t alignment = bytes >= kHugePage ? kHugePage : kCacheLine;
    std::size_t space = bytes + alignment;
    capacity_ = 0;
    memory_.reset();
    memory_.reset(new char[space]);
    aligned_ = memory_.get();
    std::align(alignment, bytes, aligned_, space);
    capacity_ = bytes;
#ifdef __linux__
    // Panels on small pages miss the TLB, and land unevenly in the L2 cache.
    if (alignment == kHugePage) madvise(aligned_, bytes, MADV_HUGEPAGE);
#endif
  }

  std::unique_ptr<char[]> memory_;
  void* aligned_ = nullptr;
  std::size_t capacity_ = 0;
};

}  // namespace fastelm

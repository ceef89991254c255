#include "core/pages.h"

#include <cstdint>

namespace fastelm {
namespace {

constexpr Index kPage = 4096, kHugePage = 2 << 20;

}  // namespace

// Threads that first write to one huge page together each wait for all of it to be cleared. So a
// task is one huge page.
void map_pages(Context& context, char* memory, Index bytes) {
  const Index skew = Index(std::uintptr_t(memory) % kHugePage);
  const auto map_one = [&](Index task, int) {
    const Index end = math::min((task + 1) * kHugePage - skew, bytes);
    for (Index i = math::max<Index>(task * kHugePage - skew, 0); i < end; i += kPage) {
      static_cast<volatile char*>(memory)[i] = 0;
    }
  };
  context.parallel_for(ceil_div(bytes + skew, kHugePage), context.workers_for(double(bytes) / 8),
                       map_one);
}

}  // namespace fastelm

// One small pool for the whole process. OpenMP would do, but libgomp hangs after fork() and
// Apple's compiler has none. This pool will not nest or queue: a caller that finds it busy does
// the work alone, which also keeps concurrent callers from oversubscribing the machine.
#pragma once

#include <functional>

namespace fastelm {

// Calls job(0) here and job(1), ..., job(workers - 1) on the pool, and waits for those that began.
// Only job(0) is sure to run, so jobs must take their work from a shared counter. They must not
// throw.
void run_on_pool(int workers, const std::function<void(int)>& job);

}  // namespace fastelm

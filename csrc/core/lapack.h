// The BLAS and LAPACK routines that fastelm calls. The bindings fill the table from SciPy, so the
// build needs no system BLAS. Callers work a tile at a time, which keeps sizes within 32 bits, and
// spread the tiles over fastelm's threads while BLAS is held to one: see _backend/threads.py.
#pragma once

#include <cstdint>

#include "core/matrix.h"

namespace fastelm {

// A Fortran integer argument. Its low half comes first on the little-endian machines that fastelm
// supports, so one non-negative value suits a LAPACK of either integer width.
class FortranInt {
 public:
  FortranInt(Index value = 0) : value_(value) {}
  operator void*() { return &value_; }
  int status() const { return std::int32_t(value_); }

 private:
  std::int64_t value_;
};

struct Lapack {
  using Flag = const char*;
  using Int = void*;
  using In = const double*;
  using Out = double*;

  void (*dgemm)(Flag, Flag, Int, Int, Int, In, In, Int, In, Int, In, Out, Int);
  void (*dsyrk)(Flag, Flag, Int, Int, In, In, Int, In, Out, Int);
  void (*dtrsm)(Flag, Flag, Flag, Flag, Int, Int, In, In, Int, Out, Int);
  void (*dpotrf)(Flag, Int, Out, Int, Int);
  void (*strsm)(Flag, Flag, Flag, Flag, Int, Int, const float*, const float*, Int, float*, Int);
  void (*spotrf)(Flag, Int, float*, Int, Int);
  void (*dgeqrf)(Int, Int, Out, Int, Out, Out, Int, Int);
  void (*dorgqr)(Int, Int, Int, Out, Int, In, Out, Int, Int);
  void (*dgesvd)(Flag, Flag, Int, Int, Out, Int, Out, Out, Int, Out, Int, Out, Int, Int);
  void (*dtpqrt)(Int, Int, Int, Int, Out, Int, Out, Int, Out, Int, Out, Int);
  void (*dtpmqrt)(Flag, Flag, Int, Int, Int, Int, Int, In, Int, In, Int, Out, Int, Out, Int, Out,
                  Int);
};

inline Lapack lapack{};

}  // namespace fastelm

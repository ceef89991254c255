// Cholesky's method on a Triangle, a tile at a time, so that it needs no square copy, no call
// outgrows LAPACK's integers, and Ctrl-C is heard.
#pragma once

#include "core/context.h"

namespace fastelm {

// out(i, j) = scale[i] scale[j] gram(i, j) - u[i] v[j] - v[i] u[j], plus `ridge` on the diagonal.
// That takes a Gram matrix of codes to the centred, penalised one of their features. `out` may be
// `gram` itself.
template <class From, class To>
void assemble(Context& context, Triangle<From> gram, const double* scale, const double* u,
              const double* v, double ridge, Triangle<To> out);

// Replaces A with the L of A = L L'. Returns false if A is not positive definite.
// Float is enough for a preconditioner.
template <class Real>
bool factorise(Context& context, Triangle<Real> a);

// Replaces b, whose rows are contiguous, with inverse(L) b, or with inverse(L') b if `transposed`.
template <class Real>
void substitute(Context& context, Triangle<Real> l, Matrix<double> b, bool transposed);

}  // namespace fastelm

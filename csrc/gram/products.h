// Matrix products that accumulate in double precision, for codes of 8, 32 or 64 bits.
//
// Products are summed in their own type over a few thousand values, and then added to the total.
// So float32 error does not grow with the row count, and 8-bit totals are exact: doubles hold
// whole numbers up to 2^53, which is 5e11 rows. No result depends on the number of threads.
#pragma once

#include "core/context.h"

namespace fastelm {

// Adds weight * codes' codes to the leading rows of `gram`, whose block is a multiple of 8, and
// weight * codes' side to `cross`, as add_product would but from the same packing of the codes.
// If all the codes are small, it takes the kernels for those. A `gram` of floats is rounded.
template <class Code, class Total>
void add_gram(Context& context, Matrix<const Code> codes, Matrix<const double> side, double weight,
              Triangle<Total> gram, Matrix<double> cross);

// total += codes * factors. The rows of `factors` and `total` are contiguous. Against 8-bit codes
// each column of `factors` keeps 31 bits below its largest value, so whole numbers stay exact.
template <class Code>
void add_product(Context& context, Matrix<const Code> codes, Matrix<const double> factors,
                 Matrix<double> total);

// Subtracts column * column' from the bottom right corner of `a`, which starts a panel.
template <class Real>
void subtract_outer(Context& context, Matrix<const Real> column, Triangle<Real> a);

}  // namespace fastelm

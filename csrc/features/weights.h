#pragma once

#include "core/context.h"
#include "math/random.h"

namespace fastelm {

// Fills the contiguous rows of `out`. Row j depends on the seed and j alone.
void draw_rows(Context& context, Distribution distribution, std::uint64_t seed, Matrix<float> out);

// Makes each run of `rows.cols` rows orthonormal, as Gram-Schmidt would: a row depends only on
// those before it.
void orthonormalise_rows(Context& context, Matrix<float> rows);

// Replaces U S V' with U V', the nearest matrix whose rows are orthonormal; or whose columns are,
// if it has more rows than columns. It is contiguous.
void orthogonalise(Matrix<double> filters);

}  // namespace fastelm

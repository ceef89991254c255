// The R of a QR factorisation, kept up to date as rows arrive. It costs twice as much as the Gram
// matrix, but does not square the condition number.
#pragma once

#include "core/context.h"

namespace fastelm {

// Replaces the upper triangle of `r` with the R of `r` stacked on `rows`, and destroys `rows`.
// Both are column-major.
void update_qr(Context& context, Matrix<double> r, Matrix<double> rows);

}  // namespace fastelm

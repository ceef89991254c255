// Online ridge regression: a Cholesky factor that follows the rows in place, at O(n²) for each.
#pragma once

#include <vector>

#include "kernels/dispatch.h"

namespace fastelm {

// Minimises the weighted squared error of [1, step * codes - origin] . coef, plus alpha times the
// squares of all of coef but its first row.
//
// Fading the rows fades the factor's own `penalty` too, while alpha stays. A few steps of
// refinement make up the difference.
struct OnlineRidge {
  std::vector<double> step, origin;
  double intercept;  // what stands for the 1: it is 0 in a fit that has none
  double alpha, penalty;
  std::vector<double> factor;     // the rows of an upper triangular R, end to end
  std::vector<double> rhs, coef;  // a line for each output

  Index size() const { return Index(step.size()) + 1; }
  Index outputs() const { return Index(rhs.size()) / size(); }

  // Fades the earlier rows, and adds one; or with a negative weight, takes it out. If that leaves
  // no factor, it returns false and is of no more use.
  template <class Code>
  bool add_row(const Code* codes, const double* targets, double weight, double fading) {
    const Index n = size();
    std::vector<double> row(n, intercept);
    for (Index j = 1; j < n; ++j) row[j] = codes[j - 1] * step[j - 1] - origin[j - 1];
    for (Index k = 0; k < outputs(); ++k) {
      double* line = &rhs[k * n];
      for (Index j = 0; j < n; ++j) line[j] = fading * line[j] + row[j] * (weight * targets[k]);
    }
    for (double& value : row) value *= math::sqrt(std::abs(weight));
    penalty *= fading;
    return active_kernels().rotate_in(factor.data(), math::sqrt(fading), row.data(),
                                      weight < 0 ? -1 : 1, n);
  }

  // Refines `coef` until its error is within `tolerance` of its size.
  void solve(double tolerance) {
    constexpr int kMaxRefinements = 20;
    const Index n = size();
    // A plain step would leave from none of the error to a share of excess / penalty, by direction.
    // A longer one leaves half of that at most.
    const double excess = penalty - alpha, stride = 2 * penalty / (penalty + alpha),
                 rate = stride - 1;
    std::vector<double> next(n);
    for (Index k = 0; k < outputs(); ++k) {
      double* line = &coef[k * n];
      for (int refinement = 0; refinement < kMaxRefinements; ++refinement) {
        for (Index j = 0; j < n; ++j) next[j] = rhs[k * n + j] + (j > 0 ? excess * line[j] : 0);
        active_kernels().solve_packed(factor.data(), n, next.data());
        double change = 0, length = 0;
        for (Index j = 0; j < n; ++j) {
          const double step_j = stride * (next[j] - line[j]);
          line[j] += step_j;
          change += step_j * step_j;
          length += line[j] * line[j];
        }
        if (rate * rate * change <= tolerance * tolerance * length) break;
      }
    }
  }
};

}  // namespace fastelm

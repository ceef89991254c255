// Dual coordinate descent for a linear model on sparse rows (Hsieh et al., 2008), for all outputs
// at once. It minimises sum of weight * loss + alpha * |coef|², where coef = Xᵀ duals.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "core/context.h"

namespace fastelm {

struct SparseRows {
  const std::int64_t* starts;
  const std::int32_t* columns;
  const double* values;
};

// The outputs are in panels that are solved apart: (panels, rows or columns, lanes).
template <class Real>
struct Descent {
  SparseRows x;
  Index rows, cols, panels, lanes;
  const std::int64_t* order;  // the rows to visit
  Index visits;
  const double* slack;  // of each row: alpha over its weight
  const Real* targets;
  Real floor;  // of targets * duals: 0 for the squared hinge, -inf for the squared loss
  Real *duals, *coef;
  double* changes;  // of each panel: the sum of squared steps, in units of scores
};

template <class Real>
void descend(Context& context, const Descent<Real>& job) {
  const double work = double(job.x.starts[job.rows] + job.visits) * double(job.panels * job.lanes);
  context.parallel_for(job.panels, context.workers_for(work), [&](Index p, int) {
    const Index lanes = job.lanes;
    Real *const coef = job.coef + p * job.cols * lanes, floor = job.floor;
    std::vector<Real> room(2 * lanes);
    Real* __restrict steps = room.data(), * __restrict squares = steps + lanes;
    for (Index visit = 0; visit < job.visits; ++visit) {
      const Index i = job.order[visit], begin = job.x.starts[i], end = job.x.starts[i + 1];
      const Real* __restrict targets = job.targets + (p * job.rows + i) * lanes;
      Real* __restrict duals = job.duals + (p * job.rows + i) * lanes;
      const Real slack = Real(job.slack[i]);
      Real curvature = slack;
      for (Index k = 0; k < lanes; ++k) steps[k] = targets[k] - slack * duals[k];
      for (Index e = begin; e < end; ++e) {
        const Real value = Real(job.x.values[e]), *__restrict own = coef + job.x.columns[e] * lanes;
        curvature += value * value;
        for (Index k = 0; k < lanes; ++k) steps[k] -= value * own[k];
      }
      const Real gain = 1 / curvature;
      for (Index k = 0; k < lanes; ++k) {
        const Real free = duals[k] + gain * steps[k], dual = targets[k] * free < floor ? 0 : free;
        steps[k] = dual - duals[k], duals[k] = dual;
        squares[k] += curvature * steps[k] * curvature * steps[k];
      }
      for (Index e = begin; e < end; ++e) {
        const Real value = Real(job.x.values[e]);
        Real* __restrict own = coef + job.x.columns[e] * lanes;
        for (Index k = 0; k < lanes; ++k) own[k] += value * steps[k];
      }
    }
    job.changes[p] = 0;
    for (Index k = 0; k < lanes; ++k) job.changes[p] += squares[k];
  });
}

}  // namespace fastelm

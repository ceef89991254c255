// From a table's values, one for each column, to a model's inputs: the plain columns, what each
// date and category expands to, and then an indicator of each flagged column's gaps.
#pragma once

#include <algorithm>
#include <variant>
#include <vector>

#include "core/matrix.h"
#include "input/calendar.h"

namespace fastelm {

// The date in days, and then three inputs for each cycle.
struct DateExpansion {
  Index column;
  Index follows;  // a column of dates to count from, or -1
  double earliest, latest,
      origin;  // the first input holds a date between two, and counts from this
  std::vector<Cycle> cycles;

  Index width() const { return 1 + 3 * Index(cycles.size()); }

  void write(const double* values, double* out) const {
    const double seconds = values[column];
    const double held = std::isnan(seconds) ? seconds : std::clamp(seconds, earliest, latest);
    *out++ = (held - origin - (follows < 0 ? 0 : values[follows])) / kDaySeconds;
    for (const Cycle cycle : cycles) {
      write_cycle(cycle, seconds, out);
      out += 3;
    }
  }
};

// An indicator for each of the first levels, and then the level's row of a table. A code of
// `levels` is an unknown level and any other is a gap: both have a row, and NaN for their
// indicators.
struct CategoryExpansion {
  Index column, indicators, levels, table_cols;
  std::vector<double> table;

  Index width() const { return indicators + table_cols; }

  void write(const double* values, double* out) const {
    const double value = values[column];
    const Index code = value >= 0 && value <= double(levels) ? Index(value) : levels + 1;
    std::fill_n(out, indicators, code < levels ? 0 : NAN);
    if (code < std::min(levels, indicators)) out[code] = 1;
    std::copy_n(table.data() + code * table_cols, table_cols, out + indicators);
  }
};

struct Expansion {
  Index columns;
  std::vector<Index> plain, flagged;
  std::vector<std::variant<DateExpansion, CategoryExpansion>> expanded;

  Index inputs() const {
    Index count = Index(plain.size() + flagged.size());
    for (const auto& each : expanded) count += std::visit([](auto& e) { return e.width(); }, each);
    return count;
  }

  void expand(Matrix<const double> values, Matrix<double> out) const {
    for (Index i = 0; i < out.rows; ++i) expand_row(values.row(i), out.row(i));
  }

 private:
  void expand_row(const double* values, double* out) const {
    for (const Index j : plain) *out++ = values[j];
    const auto write = [&](const auto& column) {
      column.write(values, out);
      out += column.width();
    };
    for (const auto& column : expanded) std::visit(write, column);
    for (const Index j : flagged) *out++ = std::isnan(values[j]);
  }
};

}  // namespace fastelm

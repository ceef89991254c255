// A date's place in the day, week, month and year. _input/tables/cycles.py writes the same
// arithmetic as an ONNX graph, and explains it.
#pragma once

#include <cmath>

#include "math/elementary.h"

namespace fastelm {

// In the order of CYCLES in _input/tables/cycles.py.
enum class Cycle { kDay, kWeek, kMonth, kYear };
inline constexpr int kCycleCount = 4;
inline constexpr double kDaySeconds = 86400;

struct DayOfYear {
  double day, year;  // both from 0, within four years whose last is long
};

inline DayOfYear day_of_year(double days) {
  const double day = days - std::floor(days / 1461) * 1461;
  const double year = std::floor(day / 365) - std::floor(day / 1460);
  return {day - year * 365, year};
}

// Writes the place in the cycle, from 0 to 1, and then its sine and cosine.
inline void write_cycle(Cycle cycle, double seconds, double* out) {
  const double days = std::floor(seconds / kDaySeconds);
  double place, phase;
  if (cycle == Cycle::kDay) {
    place = phase = (seconds - days * kDaySeconds) / kDaySeconds;
  } else if (cycle == Cycle::kWeek) {
    place = phase = (days + 3 - std::floor((days + 3) / 7) * 7) / 7;
  } else if (cycle == Cycle::kMonth) {
    const auto [day, year] = day_of_year(days + 671);
    const double month = std::floor((day * 5 + 2) / 153);
    const double start = std::floor((month * 153 + 2) / 5),
                 end = std::floor((month * 153 + 155) / 5);
    const double length = end - start + std::floor(month / 11) * (std::floor(year / 3) - 2);
    place = (day - start) / 31;
    phase = (day - start) / length;
  } else {
    place = phase = day_of_year(days + 365).day / 366;
  }
  *out++ = place;
  for (const double lead : {0.0, 0.25}) {
    *out++ = std::floor(std::sin((phase + lead) * (2 * math::kPi)) * 0x1p16 + 0.5) / 0x1p16;
  }
}

}  // namespace fastelm

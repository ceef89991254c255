// Checks every runnable table of kernels without Python, for CPUs that are reached by an emulator.
// Products must match plain loops, and 8-bit codes must match the portable table's.
#include <cmath>
#include <cstdio>
#include <random>
#include <vector>

#include "features/dense_layer.h"
#include "gram/products.h"
#include "gram/sweep.h"
#include "kernels/dispatch.h"

using namespace fastelm;

namespace {

template <class T>
std::vector<T> random_bytes(Index count, int most = 128) {
  std::mt19937 generator{unsigned(count)};
  std::vector<T> values(count);
  for (T& value : values) value = T(int(generator() % (2 * most)) - most);
  return values;
}

// Whole numbers this small have exact sums in float32 too, over 1,024 rows.
template <class Code>
bool gram_is_exact(Index rows, Index cols, int most = 128) {
  Context context(4);
  const auto codes = random_bytes<Code>(rows * cols, most);
  const auto side = random_bytes<double>(rows * 3);
  Triangle<double> gram{nullptr, cols, 64};
  std::vector<double> sums(cols * cols), cross(cols * 3);
  gram.data = sums.data();
  add_gram(context, row_major(codes.data(), rows, cols), row_major(side.data(), rows, 3), 1, gram,
           row_major(cross.data(), cols, 3));
  for (Index i = 0; i < cols; ++i) {
    for (Index j = -3; j <= i; ++j) {
      double sum = 0;
      for (Index k = 0; k < rows; ++k) {
        sum += codes[k * cols + i] * (j < 0 ? side[k * 3 + j + 3] : codes[k * cols + j]);
      }
      if (sum != (j < 0 ? cross[i * 3 + j + 3] : gram.from_row(i)(0, j))) return false;
    }
  }
  return true;
}

std::vector<double> swept(Index rows, Index cols, Index outputs) {
  Context context(4);
  const auto codes = random_bytes<std::int8_t>(rows * cols);
  const auto factors = random_bytes<double>((cols + 1) * outputs, 32767);
  std::vector<double> total((outputs + 2) * (cols + 2));
  const auto h = row_major(codes.data(), rows, cols);
  const auto sums = row_major(total.data(), outputs + 2, cols + 2);
  sweep(context, {h,
                  row_major(factors.data(), cols + 1, outputs),
                  {},
                  nullptr,
                  {},
                  sums.some_rows(0, outputs)});
  add_moments(context, h, nullptr, sums.some_rows(outputs, 2));
  return total;
}

std::vector<std::int8_t> dense_codes(const Kernels& kernels, Activation activation, Index digits,
                                     int levels, Hadamard structure) {
  const Index rows = 150, inputs = 101, neurons = 203, weight_rows = structure.rows_for(neurons);
  Context context(4);
  const auto x = random_bytes<float>(rows * inputs),
             weights = random_bytes<float>(weight_rows * inputs);
  const auto all = [&](float value) { return std::vector<float>(neurons, value); };
  const DenseLayer<std::int8_t> layer(
      context, kernels, row_major(weights.data(), weight_rows, inputs),
      {std::vector<double>(inputs, 1), std::vector<double>(inputs, 3e-5), all(0.1f), all(0.2f),
       all(100), activation, digits, levels, activation == Activation::kSquaredRelu, structure});
  std::vector<std::int8_t> codes(rows * neurons);
  layer.encode(context, row_major(x.data(), rows, inputs), row_major(codes.data(), rows, neurons));
  return codes;
}

}  // namespace

int main() {
  int failures = 0;
  for (const Kernels& kernels : runnable_kernels()) {
    use_kernels(kernels.name);
    bool good = true;
    for (const auto& [rows, cols] : {std::pair{1, 1}, {7, 49}, {4101, 25}, {301, 530}}) {
      good &= gram_is_exact<std::int8_t>(rows, cols) && gram_is_exact<float>(rows, cols) &&
              gram_is_exact<double>(rows, cols) &&
              gram_is_exact<std::int8_t>(rows, cols, kSmallCode);
    }
    for (int i = 0; i < 2 * kActivationCount; ++i) {
      for (int levels : {kSmallWeight, 127}) {
        const Hadamard structure{Index(1) << i % 6};
        good &=
            dense_codes(kernels, Activation(i / 2), 1 + i % 2, levels, structure) ==
            dense_codes(runnable_kernels().back(), Activation(i / 2), 1 + i % 2, levels, structure);
      }
    }
    for (Index outputs : {1, 10, 27}) {
      use_kernels("portable");
      const auto expected = swept(301, 1100, outputs);
      use_kernels(kernels.name);
      good &= swept(301, 1100, outputs) == expected;
    }
    std::printf("%s: %s\n", kernels.name, good ? "ok" : "WRONG");
    failures += !good;
  }
  return failures;
}

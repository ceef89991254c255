// The second extension module. It takes CuPy arrays and a stream, and only enqueues kernels:
// memory, cuBLAS and cuSOLVER are CuPy's. Shapes are checked here, as for the CPU.
#include "bindings/checks.h"
#include "cuda/algebra.cuh"
#include "cuda/dense.cuh"
#include "cuda/image.cuh"
#include "cuda/product.cuh"

namespace fastelm::bindings {
namespace {

using Array = const py::handle&;
using Stream = std::uintptr_t;

// By kind and size, since the letter for int32 is "l" on Windows and "i" elsewhere.
template <class T>
bool holds(Array array) {
  const py::object type = array.attr("dtype");
  const char* kind = std::is_floating_point_v<T> ? "f" : std::is_signed_v<T> ? "i" : "u";
  return type.attr("kind").cast<std::string>() == kind &&
         type.attr("itemsize").cast<std::size_t>() == sizeof(T);
}

// Calls visit(T{}) for the one of the types that the array holds.
template <class First, class... Rest, class Visit>
void with_type(Array array, Visit visit) {
  if constexpr (sizeof...(Rest) > 0) {
    if (!holds<First>(array)) return with_type<Rest...>(array, visit);
  }
  visit(First{});
}

// A vector is a matrix of one row.
template <class T>
Matrix<T> matrix(Array array) {
  require(holds<T>(array), "an array has the wrong type");
  const py::tuple shape = array.attr("shape"), strides = array.attr("strides");
  require(shape.size() == 1 || shape.size() == 2, "an array has the wrong number of dimensions");
  const auto stride = [&](std::size_t axis) {
    return strides[axis].cast<Index>() / Index(sizeof(T));
  };
  const std::size_t last = shape.size() - 1;
  return {reinterpret_cast<T*>(array.attr("data").attr("ptr").cast<std::uintptr_t>()),
          last ? shape[0].cast<Index>() : 1, shape[last].cast<Index>(), stride(0), stride(last)};
}

// Of exactly this shape, with contiguous rows.
template <class T>
Matrix<T> matrix(Array array, Index rows, Index cols) {
  const Matrix<T> m = matrix<T>(array);
  require(m.rows == rows && m.cols == cols, kMismatch);
  require(cols <= 1 || rows == 0 || m.col_stride == 1, "an array's rows are not contiguous");
  return m;
}

template <class T>
T* vector(Array array, Index size) {
  return matrix<T>(array, 1, size).data;
}

void draw_rows(Stream stream, bool uniform, std::uint64_t seed, Array out) {
  const auto m = matrix<float>(out);
  cuda::launch(cuda::draw_rows, cuda::blocks_for(m.rows, m.cols), stream,
               uniform ? Distribution::kUniform : Distribution::kGaussian, seed, m);
}

// Calls visit(Input{}, Code{}).
template <class... OtherInputs, class Visit>
void with_types(Array inputs, Array codes, Visit visit) {
  with_type<OtherInputs..., std::uint8_t, float, double>(inputs, [&](auto input) {
    with_type<std::int8_t, float, double>(codes, [&](auto code) { visit(input, code); });
  });
}

void read_rows(Stream stream, Array inputs, Array centre, Array gain, int digits, int levels,
               bool normalises, Array lines, Array units, Array refused) {
  with_types<std::int8_t>(inputs, lines, [&](auto input, auto code) {
    using Input = decltype(input);
    using Code = decltype(code);
    require_levels(levels);
    require(digits == 1 || (digits == 2 && kRounded<Code>), "only 8-bit inputs have two digits");
    const auto x = matrix<const Input>(inputs);
    cuda::launch(cuda::read_rows<Input, Code>, x.rows, stream, x,
                 vector<const double>(centre, x.cols), vector<const double>(gain, x.cols), digits,
                 levels, normalises, matrix<Code>(lines, x.rows * digits, x.cols),
                 vector<Real<Code>>(units, x.rows), vector<int>(refused, 1));
  });
}

void activate(Stream stream, Array sums, int digits, Array units, Array neurons, int activation,
              Array out) {
  require(activation >= 0 && activation < kActivationCount, "unknown activation");
  require(digits == 1 || digits == 2, "inputs have 1 or 2 digits");
  with_type<std::int8_t, float, double>(out, [&](auto code) {
    using Code = decltype(code);
    const auto codes = matrix<Code>(out);
    cuda::launch(cuda::activate<Code>, cuda::blocks_for(codes.rows, codes.cols), stream,
                 matrix<const Sum<Code>>(sums, codes.rows * digits, codes.cols), digits,
                 vector<const Real<Code>>(units, codes.rows),
                 matrix<const Real<Code>>(neurons, 4, codes.cols), Activation(activation), codes);
  });
}

void read_images(Stream stream, Array images, double centre, double gain, Array pixels,
                 Array scales, Array refused) {
  with_types(images, pixels, [&](auto input, auto code) {
    using Input = decltype(input);
    using Code = decltype(code);
    const auto x = matrix<const Input>(images);
    require(x.cols > 0, "images must not be empty");
    cuda::launch(cuda::read_images<Input, Code>, x.rows, stream, x, centre, gain,
                 matrix<Code>(pixels, x.rows, x.cols), matrix<Real<Code>>(scales, x.rows, 2),
                 vector<int>(refused, 1));
  });
}

void scale_patches(Stream stream, const py::tuple& shape, double floor, Array pixels, Array scales,
                   Array out) {
  const ImageGeometry g = geometry(shape);
  with_type<std::int8_t, float, double>(pixels, [&](auto code) {
    using Code = decltype(code);
    const Index n = matrix<Code>(pixels).rows, positions = g.map_rows() * g.map_cols();
    cuda::launch(cuda::scale_patches<Code>, cuda::blocks_for(n, positions), stream, g, floor,
                 matrix<const Code>(pixels, n, g.pixels()), matrix<const Real<Code>>(scales, n, 2),
                 matrix<Real<Code>>(out, n, 2 * positions));
  });
}

void convolve_and_pool(Stream stream, const py::tuple& shape, const py::tuple& reception,
                       Array pixels, Array patches, Array filters, Array units, Array coding,
                       Array pooled, Array out) {
  const ImageGeometry g = geometry(shape);
  require(g.map_cols() <= cuda::kMapTerms, "on the GPU, a filter's map is at most 4,096 wide");
  with_type<std::int8_t, float, double>(out, [&](auto code) {
    using Code = decltype(code);
    using R = Real<Code>;
    const Index n = matrix<Code>(out).rows;
    const auto bank = matrix<const Code>(filters);
    require(bank.rows == g.filters && bank.cols == g.filter_size * g.filter_size * g.channels,
            kMismatch);
    cuda::launch(cuda::convolve_and_pool<Code>, n * ceil_div(g.filters, cuda::filters_a_block(g)),
                 stream, g, receptor(reception, g), matrix<const Code>(pixels, n, g.pixels()),
                 matrix<const R>(patches, n, 2 * g.map_rows() * g.map_cols()), bank,
                 vector<const R>(units, g.filters), matrix<const R>(coding, 2, g.features()),
                 matrix<R>(pooled, n, g.features()), matrix<Code>(out, n, g.features()));
  });
}

void sqrt_pool(Stream stream, Array maps, const py::tuple& shape, Array out) {
  const ImageGeometry g = geometry(shape);
  require(g.filter_size == 1 && g.signs == 1 && g.filters == g.channels, kMismatch);
  with_type<float, double>(maps, [&](auto real) {
    using T = decltype(real);
    const Index n = matrix<T>(out).rows;
    cuda::launch(cuda::sqrt_pool<T>, cuda::blocks_for(n, g.features()), stream, g,
                 matrix<const T>(maps, n, g.pixels()), matrix<T>(out, n, g.features()));
  });
}

void pack(Stream stream, Array source, Array out) {
  with_type<std::int8_t, float, double>(out, [&](auto code) {
    using T = decltype(code);
    const auto lines = matrix<T>(out);
    const Index tiles =
        ceil_div(lines.rows, cuda::kPackSide) * ceil_div(lines.cols, cuda::kPackSide);
    cuda::launch(cuda::pack<T>, tiles, stream, matrix<const T>(source), lines);
  });
}

void accumulate(Stream stream, Array sums, double weight, Array out) {
  with_type<std::int32_t, float, double>(sums, [&](auto sum) {
    using T = decltype(sum);
    const auto total = matrix<double>(out);
    cuda::launch(cuda::accumulate<T>, cuda::blocks_for(total.rows, total.cols), stream,
                 matrix<const T>(sums, total.rows, total.cols), weight, total);
  });
}

void add_product(Stream stream, Array left, Array factors, double weight, bool squared, Array out) {
  with_type<std::int8_t, float, double>(left, [&](auto code) {
    using Code = decltype(code);
    const auto codes = matrix<const Code>(left);
    const auto sums = matrix<double>(out);
    require(codes.rows > 0 && sums.rows % codes.rows == 0, kMismatch);
    const Index tiles =
        ceil_div(codes.rows, cuda::kProductRows) * ceil_div(sums.cols, cuda::kProductCols);
    cuda::launch(cuda::add_product<Code>, sums.rows / codes.rows * tiles, stream, codes,
                 matrix<const double>(factors, codes.cols, sums.cols), weight, squared, sums);
  });
}

void mirror(Stream stream, Array array) {
  const auto square = matrix<double>(array);
  require(square.rows == square.cols, kMismatch);
  cuda::launch(cuda::mirror, cuda::blocks_for(square.rows, square.cols), stream, square);
}

void survey_rows(Stream stream, Array inputs, Array scaling, Array lows, Array highs,
                 Array distances) {
  with_type<std::uint8_t, float, double>(inputs, [&](auto input) {
    using Input = decltype(input);
    const auto x = matrix<const Input>(inputs);
    const Index blocks = matrix<double>(lows).rows;
    cuda::launch(cuda::survey_rows<Input>, blocks, stream, x,
                 matrix<const double>(scaling, 2, x.cols), matrix<double>(lows, blocks, x.cols),
                 matrix<double>(highs, blocks, x.cols), vector<double>(distances, x.rows));
  });
}

void assemble(Stream stream, Array gram, Array terms, double ridge, Array out) {
  const Index n = matrix<double>(out).rows;
  cuda::launch(cuda::assemble, cuda::blocks_for(n, n), stream, matrix<const double>(gram, n, n),
               matrix<const double>(terms, 3, n), ridge, matrix<double>(out, n, n));
}

}  // namespace
}  // namespace fastelm::bindings

PYBIND11_MODULE(_cuda, module) {
  using namespace fastelm::bindings;
  module.def("draw_rows", draw_rows);
  module.def("read_rows", read_rows);
  module.def("activate", activate);
  module.def("read_images", read_images);
  module.def("scale_patches", scale_patches);
  module.def("convolve_and_pool", convolve_and_pool);
  module.def("sqrt_pool", sqrt_pool);
  module.def("pack", pack);
  module.def("accumulate", accumulate);
  module.def("add_product", add_product);
  module.def("mirror", mirror);
  module.def("survey_rows", survey_rows);
  module.def("assemble", assemble);
}

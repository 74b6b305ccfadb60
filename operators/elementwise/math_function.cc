#include "doppio/operators/elementwise/math_function.h"

#include <cmath>

#include "doppio/runtime/cpu/threads.h"

namespace doppio::ops {
namespace {

struct LibraryFunction {
  std::string_view name;
  double (*of)(double);
};

// clang-format off
constexpr auto kLibraryFunctions = std::to_array<LibraryFunction>({
    {"abs", fabs},    {"acos", acos},   {"acosh", acosh}, {"asin", asin},   {"asinh", asinh},
    {"atan", atan},   {"atanh", atanh}, {"ceil", ceil},   {"cos", cos},     {"cosh", cosh},
    {"erf", erf},     {"erfc", erfc},   {"exp", exp},     {"expm1", expm1}, {"floor", floor},
    {"log", log},     {"log1p", log1p}, {"round", rint},  {"sin", sin},     {"sinh", sinh},
    {"sqrt", sqrt},   {"tan", tan},     {"tanh", tanh}});
// clang-format on

// About how long a call takes, which decides when threads pay.
constexpr int64_t kAdditionsPerCall = 16;

}  // namespace

void MathFunction::Describe(Schema& op) {
  op.Input("X", kFloats, "Any shape.");
  op.Output("Y", "Shaped like X.").InPlace({0});
  auto name = op.Arg("function", function, "Its name. `round` takes a half to the even side.");
  std::apply([&](auto... entries) { name.OneOf({entries.name...}); }, kLibraryFunctions);
}

Kernel MathFunction::Cpu(const Params& params, const CpuDevice&) {
  const auto of = std::ranges::find(kLibraryFunctions, params.function, &LibraryFunction::name)->of;
  return kFloats.Visit(params.x.dtype, [&]<class T>(T) -> Kernel {
    return {params.function, [of, count = params.x.shape.elements()](const Buffers& io) {
              ParallelForDynamic(count, kAdditionsPerCall, [&](Share share) {
                for (int64_t i = share.begin; i < share.end; ++i)
                  io.out<T>(0)[i] = static_cast<T>(of(io.in<T>(0)[i]));
              });
            }};
  });
}

}  // namespace doppio::ops

#include "doppio/workspace/recurrent/step_operators.h"

#include "doppio/kernels/gemm/filters.h"
#include "doppio/operators/linear/fc.h"

namespace doppio::internal {
namespace {

struct StepProduct {
  static constexpr std::string_view kName = kStepProduct;
  static constexpr std::string_view kDoc = "FC, or the gradient of its input, with packed weights.";
  ops::FCArgs args;
  bool gradient = false;
  bool adds = false;

  struct Params {
    ops::GemmParams gemm;
    bool gradient;
  };

  void Describe(Schema& op) {
    args.Describe(op);
    op.AnyInputs("terms", kFloat32, "The bias or dY, and then what it adds.");
    op.Output("Y", "Or dX.");
    op.Arg("transposed", args.transposed, "As FCTransposed.");
    op.Arg("gradient", gradient, "Computes dX.");
    op.Arg("adds", adds, "Adds its last input to the result.");
  }

  Params Infer(Specs& io) const {
    const auto [x, w, third] = io.inputs<3>();
    const auto [forward, y] = args.Resolve(x, w);
    ops::GemmParams gemm =
        gradient ? ops::GemmParams::Dense(forward.m, forward.n, forward.k, false, args.transposed)
                 : forward;
    gemm.packed_b = true;
    gemm.residual = adds;
    gemm.bias = !gradient && io.input_count() == (adds ? 4 : 3);
    Require(!gemm.bias || third.shape.elements() == gemm.n, "b is {}, but W {} gives {} features",
            third, w, gemm.n);
    if (gradient) RequireSpec(third, {DType::kFloat32, y});
    const Shape result = gradient ? x.shape : y;
    if (adds) RequireSpec(io.input(io.input_count() - 1), {DType::kFloat32, result});
    io.SetOutput(0, DType::kFloat32, result);
    return {gemm, gradient};
  }

  static double Flops(const Params& params) {
    const ops::GemmParams& gemm = params.gemm;
    return gemm.Flops() + static_cast<double>(gemm.residual ? gemm.m * gemm.n : 0);
  }

  static Kernel Cpu(const Params& params, const CpuDevice& cpu) {
    const ops::GemmParams& gemm = params.gemm;
    const Kernel product = ops::PrepareGemm(gemm, cpu);
    const auto run = [multiply = product.run, a = params.gradient ? 2 : 0,
                      terms = (gemm.bias ? 1 : 0) + (gemm.residual ? 1 : 0)](const Buffers& io) {
      std::array<const void*, 4> inputs = {io.inputs[a], io.packed};
      std::ranges::copy(io.inputs.last(terms), inputs.begin() + 2);
      multiply({inputs, io.outputs, io.scratch});
    };
    const bool by_rows = gemm.b.transposed;
    const ops::FilterLayout layout = {
        1, gemm.n, gemm.k, 1, by_rows ? gemm.k : 1, by_rows ? 1 : gemm.n, 1};
    const auto pack = [layout](const Buffers& io) {
      if (layout.depth() > 0)
        ops::PackFilters(layout, io.in<float>(1), reinterpret_cast<float*>(io.packed));
    };
    return {"packed", run, product.scratch_bytes,
            Kernel::Packing{1, layout.packed_elements() * sizeof(float), pack, "panels"}};
  }
};

struct StepSum {
  static constexpr std::string_view kName = kStepSum;
  static constexpr std::string_view kDoc = "Adds to a gradient.";

  static void Describe(Schema& op) {
    op.Input("total", kFloat32, "So far.");
    op.Input("term", kFloat32, "As many elements.");
    op.Output("sum", "Always in place.").InPlace({0});
  }
  static int64_t Infer(Specs& io) {
    const auto [total, term] = io.inputs<2>();
    Require(total.shape.elements() == term.shape.elements(), "the gradient {} should be {}", term,
            TensorSpec(total));
    io.SetOutput(0, DType::kFloat32, total.shape);
    return total.shape.elements();
  }
  static double Flops(int64_t count) { return static_cast<double>(count); }
  static Kernel Cpu(int64_t count, const CpuDevice&) {
    return {"add", [=](const Buffers& io) { AddFloats(io.in<float>(1), count, io.out<float>(0)); }};
  }
};

}  // namespace

std::span<const OpEntry> StepOperators() {
  static constexpr std::array kEntries = {Entry<StepProduct>(true), Entry<StepSum>(true)};
  return kEntries;
}

void AddFloats(const float* term, int64_t count, float* total) {
  ParallelFor(count, 1, [=](Share share) {
#pragma omp simd
    for (int64_t i = share.begin; i < share.end; ++i) total[i] += term[i];
  });
}

}  // namespace doppio::internal

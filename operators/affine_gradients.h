// The outputs of FCGradient and ConvGradient: dW, then db unless `no_bias`, then optionally dX.
#pragma once

#include "doppio/runtime/op/operator.h"

namespace doppio::ops {

// The positions of the outputs that the net asks for. dW is always at 0.
struct AffineGradients {
  std::optional<int> db;
  std::optional<int> dx;
};

class AffineGradientArgs {
 public:
  // For a forward operator with the inputs X, W and an optional b.
  static void Emit(Backward& g, std::string_view type, bool with_dx) {
    const bool no_bias = g.input_count() < 3;
    std::vector<GradientBlob> outputs = {g.GradIn(1)};
    if (!no_bias) outputs.push_back(g.GradIn(2));
    if (with_dx) outputs.push_back(g.GradIn(0));
    g.Emit(type, {g.In(0), g.In(1), g.GradOut(0)}, outputs, {{"no_bias", no_bias}});
  }

  // Call it after describing the inputs X and W.
  void Describe(Schema& op) {
    op.Input("dY", kFloat32, "The gradient of the result.");
    op.Output("dW", "Shaped like W.");
    op.OptionalOutput("db", "One for each output feature. Needed unless no_bias=1.");
    op.OptionalOutput("dX", "Shaped like X.");
    op.Arg("no_bias", no_bias_, "Leaves out db, so that dX is the second output.");
  }

  AffineGradients Infer(Specs& io, const Shape& y, int64_t features) const {
    const auto [x, w, dy] = io.inputs<3>();
    RequireSpec(dy, {DType::kFloat32, y});
    const int dx = no_bias_ ? 1 : 2;
    Require(io.output_count() == dx || io.output_count() == dx + 1,
            "takes the outputs {} and optionally dX, but has {}", no_bias_ ? "dW" : "dW, db",
            io.output_count());
    AffineGradients wanted;
    io.SetOutput(0, DType::kFloat32, w.shape);
    if (!no_bias_) io.SetOutput(wanted.db.emplace(1), DType::kFloat32, {features});
    if (dx < io.output_count()) io.SetOutput(wanted.dx.emplace(dx), DType::kFloat32, x.shape);
    return wanted;
  }

 private:
  bool no_bias_ = false;
};

}  // namespace doppio::ops

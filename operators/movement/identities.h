// Operators whose result is their input.
#pragma once

#include "doppio/operators/recipe.h"

namespace doppio::ops {

inline constexpr auto kAnyOrQuantized = []<class... T>(TypeList<T...>) {
  return TypeList<T..., QUInt8, QInt32>();
}(kAnyType);

struct Identity : Composed {
  static void Describe(Schema& op) {
    op.Input("X", kAnyOrQuantized, "Any shape.");
    op.Output("Y", "Equal to X.").InPlace({0});
  }
  static Recipe Infer(Specs& io) {
    const InputSpec x = io.input(0);
    io.SetOutput(0, x.dtype, x.shape, x.quantization);
    return CopyRecipe(x);
  }
  static void Gradient(Backward& g) { g.PassOn(0, 0); }
};

using Copy = Named<"Copy", Identity, "Copies X.">;

using EnsureDense =
    Named<"EnsureDense", Identity, "Copies X, whose gradient is then dense even if Y's is sparse.">;

struct Alias : Identity {
  static constexpr std::string_view kName = "Alias";
  static constexpr std::string_view kDoc =
      "Gives Y the value of X in constant time. The two share memory until either is written, "
      "which changes only that one; in Caffe2 it changes both.";
  static void Describe(Schema& op) {
    op.Input("X", kAnyOrQuantized, "Any shape.");
    op.Output("Y", "Equal to X.").SharesInput();
  }
};

struct StopGradient : Named<"StopGradient", Identity, "Copies X, and lets no gradient through."> {
  static void Gradient(Backward&) {}
};

}  // namespace doppio::ops

// Floor, Ceil and Round.
#pragma once

#include "doppio/operators/elementwise/formulas.h"
#include "doppio/operators/recipe.h"

namespace doppio::ops {

template <formula::Rounded::Direction kDirection>
struct Rounding : Composed {
  static void Describe(Schema& op) {
    op.Input("X", kFloat32, "Any shape.");
    op.Output("Y", "Shaped like X.").InPlace({0});
  }
  static Recipe Infer(Specs& io) {
    return MapRecipe(1, formula::Rounded{.direction = kDirection}, InferPointwise(io).shape);
  }
};

using RoundDown =
    Named<"Floor", Rounding<formula::Rounded::kDown>, "Rounds down to a whole number.">;
using RoundUp = Named<"Ceil", Rounding<formula::Rounded::kUp>, "Rounds up to a whole number.">;
using RoundToNearest = Named<"Round", Rounding<formula::Rounded::kNearest>,
                             "Rounds to the nearest whole number, and a half to the even one.">;

}  // namespace doppio::ops

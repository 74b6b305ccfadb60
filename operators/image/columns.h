// Im2Col and Col2Im, each the other's gradient. A *column* holds the elements of one window.
#pragma once

#include "doppio/operators/cpu_recipe.h"
#include "doppio/operators/window.h"

namespace doppio::ops {

struct Im2Col : CpuOnly {
  static constexpr std::string_view kName = "Im2Col";
  static constexpr std::string_view kDoc =
      "Copies each window of an image into the channels of one pixel.";
  WindowArgs window;

  void Describe(Schema& op);
  CpuRecipe Infer(Specs& io) const;
  static void Gradient(Backward& g) { g.Emit("Col2Im", {g.GradOut(0), g.In(0)}, {g.GradIn(0)}); }
};

struct Col2Im : CpuOnly {
  static constexpr std::string_view kName = "Col2Im";
  static constexpr std::string_view kDoc =
      "Puts Im2Col's windows back into an image, and adds where they overlap.";
  WindowArgs window;

  void Describe(Schema& op);
  CpuRecipe Infer(Specs& io) const;
  static void Gradient(Backward& g) { g.Emit("Im2Col", {g.GradOut(0)}, {g.GradIn(0)}); }
};

}  // namespace doppio::ops

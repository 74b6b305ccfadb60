// StridedSlice, Repeat and Pad, which take a list with a number for each axis. Each is made of
// strided copies.
#pragma once

#include "doppio/operators/recipe.h"

namespace doppio::ops {

struct StridedSlice : Composed {
  static constexpr std::string_view kName = "StridedSlice";
  static constexpr std::string_view kDoc =
      "X[start:end:step] along some axes. A negative bound counts from the end, and bounds are "
      "clamped to the axis.";
  Integers starts;
  Integers ends;
  Integers axes;
  Integers steps;

  // The positions that it takes along one axis.
  struct Range {
    int axis;
    int64_t first;
    int64_t count;
    int64_t step;
  };

  void Describe(Schema& op);
  std::vector<Range> Resolve(Specs& io) const;
  Recipe Infer(Specs& io) const;
};

struct Repeat : Composed {
  static constexpr std::string_view kName = "Repeat";
  static constexpr std::string_view kDoc = "Tile, along all axes at once.";

  static void Describe(Schema& op);
  static Recipe Infer(Specs& io);
};

struct Pad : Composed {
  static constexpr std::string_view kName = "Pad";
  static constexpr std::string_view kDoc = "Puts a border before and after X along some axes.";
  Integers pads;
  Integers axes;
  std::string mode = "constant";

  void Describe(Schema& op);
  Recipe Infer(Specs& io) const;
};

}  // namespace doppio::ops

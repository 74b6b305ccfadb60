// Operators that crop images, or cut them into blocks.
#pragma once

#include "doppio/operators/recipe.h"

namespace doppio::ops {

struct BatchBlocks : Composed {
  explicit BatchBlocks(bool to_batch) : to_batch(to_batch) {}

  bool to_batch;
  int64_t block = 2;
  int64_t pad = 0;
  std::array<std::optional<int64_t>, 4> pads;  // Top, left, bottom and right.
  std::string order = "NCHW";

  void Describe(Schema& op);
  Recipe Infer(Specs& io) const;
  void Gradient(Backward& g) const {
    g.Emit(to_batch ? "BatchToSpace" : "SpaceToBatch", {g.GradOut(0)}, {g.GradIn(0)});
  }
};

using SpaceToBatch =
    Named<"SpaceToBatch", With<BatchBlocks, true>,
          "Pads images with zeros and cuts them into square blocks. The pixels at each position "
          "in a block become a batch of smaller images, and those batches are joined.">;
using BatchToSpace = Named<"BatchToSpace", With<BatchBlocks, false>,
                           "Undoes SpaceToBatch, so it cuts the padding off.">;

struct SpatialNarrowAs : Composed {
  static constexpr std::string_view kName = "SpatialNarrowAs";
  static constexpr std::string_view kDoc =
      "Drops the last rows and columns of A's images, to leave as many as B's have.";

  static void Describe(Schema& op);
  static Recipe Infer(Specs& io);
  static void Gradient(Backward& g) {
    g.Emit("SpatialNarrowAsGradient", {g.In(0), g.In(1), g.GradOut(0)}, {g.GradIn(0)});
  }
};

struct SpatialNarrowAsGradient : Composed {
  static constexpr std::string_view kName = "SpatialNarrowAsGradient";
  static constexpr std::string_view kDoc = "Gives zeros to the rows and columns that were dropped.";

  static void Describe(Schema& op);
  static Recipe Infer(Specs& io);
};

}  // namespace doppio::ops

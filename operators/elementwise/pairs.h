// Functions of two numbers besides the arithmetic of binary.h: extremes, remainders and bit logic.
#pragma once

#include "doppio/operators/elementwise/broadcast_args.h"
#include "doppio/operators/elementwise/pair_loops.h"
#include "doppio/operators/recipe.h"

namespace doppio::ops {

inline constexpr TypeList<int32_t, int64_t, bool> kBitTypes;

// (A, B) -> (C)
Recipe PairRecipe(PairFunction function, const Broadcast& shapes);

template <auto kTypes>
struct PairOperator : Composed {
  BroadcastArgs broadcast;

  void Describe(Schema& op) {
    op.Input("A", kTypes, "The left operand.");
    op.Input("B", kTypes, "The right operand, of the same type.");
    op.Output("C", "Of the broadcast shape.").InPlace({0, 1});
    broadcast.Describe(op);
  }
  Recipe InferAs(PairFunction function, Specs& io) const {
    const Broadcast shapes = broadcast.Resolve(io.input(0), io.input(1));
    io.SetOutput(0, shapes.dtype, shapes.c);
    return PairRecipe(function, shapes);
  }
};

template <PairFunction kFunction, auto kTypes>
struct FixedPairOperator : PairOperator<kTypes> {
  Recipe Infer(Specs& io) const { return this->InferAs(kFunction, io); }
};

using Maximum = Named<"Maximum", FixedPairOperator<PairFunction::kMax, kNumbers>,
                      "The greater of A and B, with broadcasting; NaN if either is.">;
using Minimum = Named<"Minimum", FixedPairOperator<PairFunction::kMin, kNumbers>,
                      "The lesser of A and B, with broadcasting; NaN if either is.">;
using BitwiseAnd = Named<"BitwiseAnd", FixedPairOperator<PairFunction::kAnd, kBitTypes>,
                         "C = A & B, with broadcasting.">;
using BitwiseOr = Named<"BitwiseOr", FixedPairOperator<PairFunction::kOr, kBitTypes>,
                        "The bits that A or B has, with broadcasting.">;
using BitwiseXor = Named<"BitwiseXor", FixedPairOperator<PairFunction::kXor, kBitTypes>,
                         "C = A ^ B, with broadcasting.">;

struct BitShift : PairOperator<kIndices> {
  static constexpr std::string_view kName = "BitShift";
  static constexpr std::string_view kDoc =
      "Shifts A by B bits, with broadcasting. A negative B shifts all bits out.";
  std::string direction = "LEFT";

  void Describe(Schema& op) {
    PairOperator::Describe(op);
    op.Arg("direction", direction, "A shift to the right keeps the sign.").OneOf({"LEFT", "RIGHT"});
  }
  Recipe Infer(Specs& io) const {
    return InferAs(direction == "LEFT" ? PairFunction::kShiftLeft : PairFunction::kShiftRight, io);
  }
};

struct Remainder : PairOperator<kNumbers> {
  static constexpr std::string_view kName = "Remainder";
  static constexpr std::string_view kDoc =
      "What is left of A / B, with broadcasting. An integer B of zero is an error.";
  bool fmod = false;

  void Describe(Schema& op) {
    PairOperator::Describe(op);
    op.Arg("fmod", fmod, "1: C has the sign of A, as in C++. 0: that of B, as in Python.");
  }
  Recipe Infer(Specs& io) const {
    return InferAs(fmod ? PairFunction::kTruncMod : PairFunction::kFloorMod, io);
  }
};

}  // namespace doppio::ops

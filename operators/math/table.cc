#include "doppio/operators/family.h"
#include "doppio/operators/math/transforms.h"
#include "doppio/operators/unary.h"

namespace doppio::ops {
namespace {

// In Caffe2 this one gradient takes a dY of any shape that has as many elements as Y.
struct SeluGradient : UnaryGradient<formula::Selu> {
  void Describe(Schema& op) {
    op.Input("Y", kFloat32, "The forward result.");
    op.Input("dY", kFloat32, "Its gradient.");
    op.Output("dX", "Shaped like Y.").InPlaceIfSameShape({0, 1});
    f.Describe(op);
  }
  Recipe Infer(Specs& io) const {
    const auto [y, dy] = io.inputs<2>();
    RequireElements(dy, y.shape.elements(), "results");
    io.SetOutput(0, y.dtype, y.shape);
    return RecipeFor(y);
  }
};

template <class F>
using RareGradient =
    std::conditional_t<std::is_same_v<F, formula::Selu>, SeluGradient, UnaryGradient<F>>;

}  // namespace

void MathFamily(Table& table) {
  AddOperators<formula::MathFormulas, Glu, GluGradient, ReplaceNaN>(table);
  [&]<class... F>(List<F...>) {
    AddOperators<formula::MathFormulas, Unary<F>..., RareGradient<F>...>(table);
  }(formula::kRareFunctions);
}

}  // namespace doppio::ops

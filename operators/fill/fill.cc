#include "doppio/operators/fill/fill.h"

#include <cmath>
#include <limits>

namespace doppio::ops {
namespace {

constexpr std::string_view kDTypeDoc =
    "The output's type: 1 float32, 2 int32, 4 string, 5 bool, 6 uint8, 7 int8, 8 uint16, 9 int16, "
    "10 int64 or 13 float64.";

// Rounds to a float, but refuses to change an integer's value.
template <class To, class From>
To Exactly(From value) {
  if constexpr (std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    using Limits = std::numeric_limits<To>;
    const auto wide = static_cast<long double>(value);
    Require(wide >= Limits::min() && wide <= Limits::max() && wide == std::trunc(wide),
            "the value {} does not fit {}", value, kDTypeOf<To>);
  }
  return static_cast<To>(value);
}

Literal Converted(const Literal& literal, DType dtype) {
  if (literal->dtype() == dtype) return literal;
  auto converted = std::make_shared<Tensor>(dtype, literal->shape());
  if (literal->shape().elements() == 0) return converted;
  kAnyType.Visit(dtype, [&]<class To>(const To&) {
    if constexpr (std::is_arithmetic_v<To>) {
      Require(literal->dtype() != DType::kString, "strings cannot fill a tensor of {}", dtype);
      kNumbers.Visit(literal->dtype(), [&]<class From>(From) {
        const std::span<const From> from = literal->values<From>();
        std::transform(from.begin(), from.end(), converted->values<To>().begin(),
                       Exactly<To, From>);
      });
    } else {
      Fail("{} values cannot fill a tensor of {}", literal->dtype(), dtype);
    }
  });
  return converted;
}

}  // namespace

void ConstantFill::Describe(Schema& op) {
  Fill::Describe(op);
  op.OptionalInput("V", kAnyType, "One element, in place of the `value` argument.");
  op.Arg("value", value, "Zero if absent. Without `dtype` it gives the type: f float32, i int64.");
  op.Arg("dtype", dtype, kDTypeDoc);
  op.Arg("dtype_from_input", dtype_from_input,
         "Takes the type of `like`. Caffe2 has no such argument.");
}

ConstantFill::Params ConstantFill::Infer(Specs& io) const {
  const auto [like, v] = io.inputs<2>();
  DType type = v.present ? v.dtype : value ? value->dtype() : DType::kFloat32;
  if (dtype) type = internal::DTypeFromNumber(*dtype);
  if (dtype_from_input && like.present) type = like.dtype;
  const TensorSpec spec(type, OutputShape(io));
  io.SetOutput(0, spec.dtype, spec.shape);

  if (v.present) {
    Require(v.dtype == type && v.shape.elements() == 1, "{} must be one element of {}", v, type);
    return {spec, nullptr};
  }
  if (!value) return {spec, std::make_shared<Tensor>(type, Shape())};
  Require(value->shape().elements() == 1, "argument 'value' has {} elements instead of one",
          value->shape().elements());
  return {spec, Converted(value, type)};
}

void GivenFill::Describe(Schema& op) {
  Fill::Describe(op);
  op.Arg("values", values_, "In row-major order.");
  op.Arg("dtype", dtype_, kDTypeDoc);
}

Literal GivenFill::Infer(Specs& io) const {
  const DType dtype = internal::DTypeFromNumber(dtype_);
  const Shape shape = OutputShape(io);
  const int64_t count = values_ ? values_->shape().elements() : 0;
  Require(count == shape.elements(), "shape {} takes {} values, but there are {}", shape,
          shape.elements(), count);
  io.SetOutput(0, dtype, shape);
  return values_ ? Converted(values_, dtype) : nullptr;
}

}  // namespace doppio::ops

// Sequences and optionals. Both exist only inside a graph: neither is a model's input or output.
#include "doppio/compiler/onnx/operators/sequence.h"

#include <limits>

#include "doppio/compiler/onnx/operators/table.h"

namespace doppio::onnx {
namespace {

// Longer ones are left to the run, since each insertion would copy the list here.
constexpr size_t kLongestSpelledOut = 256;

const Sequence& SequenceOf(Node& node) {
  Require(node.input(0).sequence != nullptr, "input 0 must be a sequence");
  return *node.inputs()[0].sequence;
}

Values EmitSequence(Node& node, std::string_view type, const Values& inputs, const Args& args,
                    Sequence sequence) {
  if (sequence.tensors && sequence.tensors->size() > kLongestSpelledOut) sequence.tensors.reset();
  Value value = node.Emit(type, inputs, args, DType::kObject);
  value.sequence = std::make_shared<const Sequence>(std::move(sequence));
  return {value};
}

Arg TypeOfTensors(const Sequence& sequence) {
  return {"dtype", static_cast<int64_t>(Stored(sequence.dtype))};
}

std::optional<int64_t> ConstantPosition(Node& node, const Value& position) {
  const std::optional<Integers> values = node.ConstantIntegers(position);
  return values && values->size() == 1 ? std::optional(values->front()) : std::nullopt;
}

// Where `position` is among the tensors that are spelled out, or up to `beyond` after them. One
// that is left out is the last place. Nothing if only the run can tell, or will refuse it.
std::optional<int64_t> KnownPlace(Node& node, const Value& position, int64_t beyond = 0) {
  const std::optional<Values>& tensors = SequenceOf(node).tensors;
  if (!tensors) return std::nullopt;
  const int64_t length = std::ssize(*tensors);
  const int64_t last = length - 1 + beyond;
  const std::optional<int64_t> place = position ? ConstantPosition(node, position) : last;
  if (!place || *place < -length || *place > last) return std::nullopt;
  return *place < 0 ? *place + length : *place;
}

Values SequenceEmpty(Node& node) {
  const DType dtype = ElementType(node.Attribute<int64_t>("dtype", 1));
  return EmitSequence(node, "SequenceConstruct", {}, {}, {dtype, Values()});
}

Values SequenceConstruct(Node& node) {
  const DType dtype = node.input(0).dtype;
  for (const Value& tensor : node.inputs())
    Require(tensor.dtype == dtype, "it is given both {} and {}", dtype, tensor.dtype);
  return EmitSequence(node, "SequenceConstruct", node.inputs(), {}, {dtype, node.inputs()});
}

Values SequenceInsert(Node& node) {
  const Value tensor = node.input(1);
  Sequence longer = {SequenceOf(node).dtype};
  Require(tensor.dtype == longer.dtype, "{} cannot go into a sequence of {}", tensor.dtype,
          longer.dtype);
  if (const auto place = KnownPlace(node, node.optional_input(2), /*beyond=*/1)) {
    longer.tensors = SequenceOf(node).tensors;
    longer.tensors->insert(longer.tensors->begin() + *place, tensor);
  }
  return EmitSequence(node, "SequenceInsert", node.inputs(), {}, std::move(longer));
}

Values SequenceErase(Node& node) {
  Sequence shorter = {SequenceOf(node).dtype};
  if (const auto place = KnownPlace(node, node.optional_input(1))) {
    shorter.tensors = SequenceOf(node).tensors;
    shorter.tensors->erase(shorter.tensors->begin() + *place);
  }
  return EmitSequence(node, "SequenceErase", node.inputs(), {}, std::move(shorter));
}

// Nothing if the piece is counted from the end, since the last may be shorter.
std::optional<Value> PieceOfSplit(Node& node, const Sequence::EvenSplit& split, int64_t position) {
  if (position < 0 || position >= std::numeric_limits<int64_t>::max() / split.size)
    return std::nullopt;
  if (split.drops_axis) {
    return node.Emit("Gather", {split.whole, node.Constant(Tensor::Of<int64_t>({}, {position}))},
                     {{"axis", split.axis}});
  }
  return node.Emit("StridedSlice", {split.whole},
                   {{"starts", Integers{position * split.size}},
                    {"ends", Integers{(position + 1) * split.size}},
                    {"axes", Integers{split.axis}}});
}

Values SequenceAt(Node& node) {
  const Sequence& sequence = SequenceOf(node);
  const Value position = node.input(1);
  if (const auto place = KnownPlace(node, position)) return {(*sequence.tensors)[*place]};
  if (const auto known = ConstantPosition(node, position); known && sequence.split) {
    if (const auto piece = PieceOfSplit(node, *sequence.split, *known)) return {*piece};
  }
  return {node.Emit("SequenceAt", node.inputs(), {TypeOfTensors(sequence)}, sequence.dtype)};
}

Values SequenceLength(Node& node) {
  if (const std::optional<Values>& tensors = SequenceOf(node).tensors)
    return {node.Scalar(static_cast<double>(tensors->size()), DType::kInt64)};
  return {node.Emit("SequenceLength", node.inputs(), {}, DType::kInt64)};
}

Values SplitToSequence(Node& node) {
  const Value x = node.input(0);
  const Value split = node.optional_input(1);
  const auto axis = node.Attribute<int64_t>("axis", 0);
  const bool keeps_axis = node.Flag("keepdims", true);
  Sequence sequence = {x.dtype};
  const std::optional<Integers> sizes = node.ConstantIntegers(split);
  if (!split) {
    sequence.split = {x, axis, 1, !keeps_axis};
  } else if (sizes && node.constant(split)->shape().rank() == 0) {
    if (sizes->front() > 0) sequence.split = {x, axis, sizes->front(), false};
  } else if (sizes && !sizes->empty() && sizes->size() <= kLongestSpelledOut) {
    sequence.tensors = node.EmitMany("Split", {x}, {{"axis", axis}, {"split", *sizes}},
                                     std::vector(sizes->size(), x.dtype));
  }
  return EmitSequence(node, "SplitToSequence", node.inputs(),
                      {{"axis", axis}, {"keepdims", keeps_axis ? 1 : 0}}, std::move(sequence));
}

Values ConcatFromSequence(Node& node) {
  const Sequence& sequence = SequenceOf(node);
  Args args = {{"axis", node.Attribute<int64_t>("axis")},
               {"add_axis", node.Flag("new_axis") ? 1 : 0}};
  if (sequence.tensors && !sequence.tensors->empty())
    return {node.Emit("Concat", *sequence.tensors, args)};
  args.push_back(TypeOfTensors(sequence));
  return {node.Emit("ConcatFromSequence", node.inputs(), args, sequence.dtype)};
}

// An optional stands for its element. One that has none is refused.
Values Optional(Node& node) {
  node.IgnoreAttribute("type");
  Require(static_cast<bool>(node.optional_input(0)), "an empty optional is not supported");
  return {node.input(0)};
}

Values OptionalGetElement(Node& node) { return {node.input(0)}; }

Values OptionalHasElement(Node& node) {
  return {node.Scalar(node.optional_input(0) ? 1 : 0, DType::kBool)};
}

}  // namespace

Translations SequenceTranslations() {
  return {{"ConcatFromSequence", ConcatFromSequence},
          {"Optional", Optional},
          {"OptionalGetElement", OptionalGetElement},
          {"OptionalHasElement", OptionalHasElement},
          {"SequenceAt", SequenceAt},
          {"SequenceConstruct", SequenceConstruct},
          {"SequenceEmpty", SequenceEmpty},
          {"SequenceErase", SequenceErase},
          {"SequenceInsert", SequenceInsert},
          {"SequenceLength", SequenceLength},
          {"SplitToSequence", SplitToSequence}};
}

}  // namespace doppio::onnx

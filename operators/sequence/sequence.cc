#include "doppio/operators/sequence/sequence.h"

#include "doppio/kernels/copy/axis_range.h"

namespace doppio::ops {
namespace {

// An empty tensor may have any number of pieces, and the memory limit does not see their list.
constexpr int64_t kMaxPieces = 1 << 20;
constexpr std::string_view kSequenceTypeDoc = "The type of its tensors, as in ConstantFill.";

SequenceParams SequenceParamsOf(const Specs& io) {
  SequenceParams params;
  for (int i = 0; i < io.input_count(); ++i) params.inputs.push_back(io.input(i));
  return params;
}

void RequireOnePosition(const InputSpec& position) {
  Require(!position.present || position.shape.elements() == 1,
          "the position {} must be one integer", position);
}

int64_t IntegerOfInput(const SequenceParams& params, const Buffers& io, size_t input,
                       int64_t index = 0) {
  return params.inputs[input].dtype == DType::kInt32 ? io.in<int32_t>(input)[index]
                                                     : io.in<int64_t>(input)[index];
}

// The place that an input names in the first input, which is a sequence. It may lie `beyond` the
// last tensor. Without that input it is the last place.
int64_t PlaceInSequence(const SequenceParams& params, const Buffers& io, size_t input,
                        int64_t beyond = 0) {
  const int64_t length = std::ssize(io.in<TensorSequence>(0)->tensors);
  const int64_t last = length - 1 + beyond;
  const int64_t position = input < params.inputs.size() ? IntegerOfInput(params, io, input) : last;
  Require(position >= -length && position <= last, "the position {} is outside a sequence of {}",
          position, length);
  return position < 0 ? position + length : position;
}

std::shared_ptr<const Tensor> SharedCopyOf(const TensorSpec& spec, const void* data) {
  return std::make_shared<const Tensor>(internal::Borrowed(spec, data).To({}));
}

const Tensor& TensorOfType(const std::shared_ptr<const Tensor>& tensor, DType dtype) {
  Require(tensor->dtype() == dtype, "the sequence holds {}, but dtype is {}", tensor->spec(),
          dtype);
  return *tensor;
}

Integers SizesOfPieces(const SequenceParams& params, const Buffers& io) {
  const int64_t total = params.inputs[0].shape[static_cast<int>(params.axis)];
  const bool given = params.inputs.size() > 1;
  const bool listed = given && params.inputs[1].shape.rank() > 0;
  const int64_t each = given && !listed ? IntegerOfInput(params, io, 1) : 1;
  Require(each > 0, "the size of a piece is {}, but must be at least 1", each);
  const int64_t count = listed ? params.inputs[1].shape[0] : total / each + (total % each != 0);
  Require(count <= kMaxPieces, "{} pieces are more than the limit of {}", count, kMaxPieces);
  Integers sizes;
  int64_t left = total;
  for (int64_t i = 0; i < count; ++i) {
    sizes.push_back(listed ? IntegerOfInput(params, io, 1, i) : std::min(each, left));
    if (sizes[i] < 0 || sizes[i] > left)
      Fail("a piece of {} does not fit in the {} left", sizes[i], left);
    left -= sizes[i];
  }
  Require(left == 0, "the sizes add up to {}, but the axis has {}", total - left, total);
  return sizes;
}

}  // namespace

void SequenceConstruct::Describe(Schema& op) {
  op.AnyInputs("X", kAnyType, "Of any shapes.");
  op.ObjectOutput<TensorSequence>("sequence", "The tensors, in order.");
}

SequenceParams SequenceConstruct::Infer(Specs& io) { return SequenceParamsOf(io); }

Kernel SequenceConstruct::Cpu(const SequenceParams& params, const CpuDevice&) {
  return {"sequence", [params](const Buffers& io) {
            auto& tensors = io.out<TensorSequence>(0)->tensors;
            tensors.clear();
            for (size_t i = 0; i < params.inputs.size(); ++i)
              tensors.push_back(SharedCopyOf(params.inputs[i], io.inputs[i]));
          }};
}

void CopySequence::Describe(Schema& op) {
  op.ObjectInput<TensorSequence>("sequence", "Of any length.");
  op.ObjectOutput<TensorSequence>("copy", "Equal to it.");
}

Kernel CopySequence::Cpu(std::monostate, const CpuDevice&) {
  return {"sequence",
          [](const Buffers& io) { *io.out<TensorSequence>(0) = *io.in<TensorSequence>(0); }};
}

void SequenceInsert::Describe(Schema& op) {
  op.ObjectInput<TensorSequence>("sequence", "Of any length.");
  op.Input("X", kAnyType, "Any shape.");
  op.OptionalInput("position", kIndices, "One element: where X goes. The end, if absent.");
  op.ObjectOutput<TensorSequence>("longer", "With a copy of X.");
}

SequenceParams SequenceInsert::Infer(Specs& io) {
  RequireOnePosition(io.input(2));
  return SequenceParamsOf(io);
}

Kernel SequenceInsert::Cpu(const SequenceParams& params, const CpuDevice&) {
  return {"sequence", [params](const Buffers& io) {
            const int64_t place = PlaceInSequence(params, io, 2, /*beyond=*/1);
            auto& tensors = io.out<TensorSequence>(0)->tensors;
            tensors = io.in<TensorSequence>(0)->tensors;
            tensors.insert(tensors.begin() + place, SharedCopyOf(params.inputs[1], io.inputs[1]));
          }};
}

void SequenceErase::Describe(Schema& op) {
  op.ObjectInput<TensorSequence>("sequence", "Not empty.");
  op.OptionalInput("position", kIndices, "One element: which goes. The last, if absent.");
  op.ObjectOutput<TensorSequence>("shorter", "Without that tensor.");
}

SequenceParams SequenceErase::Infer(Specs& io) {
  RequireOnePosition(io.input(1));
  return SequenceParamsOf(io);
}

Kernel SequenceErase::Cpu(const SequenceParams& params, const CpuDevice&) {
  return {"sequence", [params](const Buffers& io) {
            const int64_t place = PlaceInSequence(params, io, 1);
            auto& tensors = io.out<TensorSequence>(0)->tensors;
            tensors = io.in<TensorSequence>(0)->tensors;
            tensors.erase(tensors.begin() + place);
          }};
}

void SequenceAt::Describe(Schema& op) {
  op.ObjectInput<TensorSequence>("sequence", "Not empty.");
  op.Input("position", kIndices, "One element. If negative, it counts from the end.");
  op.Output("Y", "The tensor there.");
  op.Arg("dtype", dtype, kSequenceTypeDoc);
}

SequenceParams SequenceAt::Infer(Specs& io) const {
  RequireOnePosition(io.input(1));
  SequenceParams params = SequenceParamsOf(io);
  params.dtype = internal::DTypeFromNumber(dtype);
  io.SetLateOutput(0, params.dtype);
  return params;
}

Kernel SequenceAt::Cpu(const SequenceParams& params, const CpuDevice&) {
  return {"sequence", [params](const Buffers& io) {
            const auto& tensors = io.in<TensorSequence>(0)->tensors;
            const Tensor& x = TensorOfType(tensors[PlaceInSequence(params, io, 1)], params.dtype);
            internal::CopyElements(x.dtype(), x.data(), x.shape().elements(),
                                   io.late->Resize(0, x.shape()));
          }};
}

void SequenceLength::Describe(Schema& op) {
  op.ObjectInput<TensorSequence>("sequence", "Of any length.");
  op.Output("length", "A scalar of int64.");
}

std::monostate SequenceLength::Infer(Specs& io) {
  io.SetOutput(0, DType::kInt64, {});
  return {};
}

Kernel SequenceLength::Cpu(std::monostate, const CpuDevice&) {
  return {"sequence", [](const Buffers& io) {
            *io.out<int64_t>(0) = std::ssize(io.in<TensorSequence>(0)->tensors);
          }};
}

void SplitToSequence::Describe(Schema& op) {
  op.Input("X", kAnyType, "The tensor to cut.");
  op.OptionalInput("split", kIndices,
                   "A list with the size of each piece, or a scalar with the size of all but the "
                   "last. 1 if absent.");
  op.ObjectOutput<TensorSequence>("sequence", "The pieces, in order.");
  op.Arg("axis", axis, "The axis to cut along.");
  op.Arg("keepdims", keepdims, "Without `split`: whether the pieces keep that axis.");
}

SequenceParams SplitToSequence::Infer(Specs& io) const {
  const auto [x, split] = io.inputs<2>();
  Require(split.shape.rank() <= 1, "split {} must be a scalar or a list", split);
  SequenceParams params = SequenceParamsOf(io);
  params.axis = x.Axis(axis);
  params.stacked = !keepdims && !split.present;
  return params;
}

Kernel SplitToSequence::Cpu(const SequenceParams& params, const CpuDevice&) {
  return {"sequence", [params](const Buffers& io) {
            const TensorSpec& x = params.inputs[0];
            auto& tensors = io.out<TensorSequence>(0)->tensors;
            tensors.clear();
            AxisRange range = {x, static_cast<int>(params.axis), 0};
            for (const int64_t size : SizesOfPieces(params, io)) {
              Tensor piece;
              piece.Resize({x.dtype, params.stacked ? WithoutAxis(x.shape, range.axis)
                                                    : x.shape.With(range.axis, size)});
              range.size = size;
              range.Read(io.inputs[0], piece.data());
              range.start += size;
              tensors.push_back(std::make_shared<const Tensor>(std::move(piece)));
            }
          }};
}

void ConcatFromSequence::Describe(Schema& op) {
  op.ObjectInput<TensorSequence>("sequence", "Not empty. Of one shape, but for the axis.");
  op.Output("Y", "The tensors, in order.");
  op.Arg("axis", axis, "An axis of Y.");
  op.Arg("add_axis", add_axis, "The tensors lack that axis, and are stacked along it.");
  op.Arg("dtype", dtype, kSequenceTypeDoc);
}

SequenceParams ConcatFromSequence::Infer(Specs& io) const {
  const DType type = internal::DTypeFromNumber(dtype);
  io.SetLateOutput(0, type);
  return {.dtype = type, .axis = axis, .stacked = add_axis};
}

Kernel ConcatFromSequence::Cpu(const SequenceParams& params, const CpuDevice&) {
  return {"sequence", [params](const Buffers& io) {
            const auto& tensors = io.in<TensorSequence>(0)->tensors;
            Require(!tensors.empty(), "the sequence is empty");
            const Shape& first = tensors[0]->shape();
            const int axis = (params.stacked ? first.Append({1}) : first).Axis(params.axis);
            const auto size_of = [&](const Shape& x) { return params.stacked ? 1 : x[axis]; };
            Shape whole = params.stacked ? WithNewAxis(first, axis, 0) : first.With(axis, 0);
            for (const auto& tensor : tensors) {
              const Shape& x = TensorOfType(tensor, params.dtype).shape();
              Require(x.rank() == first.rank() &&
                          x == (params.stacked ? first : first.With(axis, x[axis])),
                      "{} cannot be joined to {} along axis {}", x, first, axis);
              whole = whole.With(axis, whole[axis] + size_of(x));
            }
            void* y = io.late->Resize(0, whole);
            AxisRange range = {{params.dtype, whole}, axis, 0};
            for (const auto& tensor : tensors) {
              range.size = size_of(tensor->shape());
              range.Write(tensor->data(), y);
              range.start += range.size;
            }
          }};
}

}  // namespace doppio::ops

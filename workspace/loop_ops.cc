// Loop and Scan. loop_body.h explains the words.
#include "doppio/kernels/copy/axis_range.h"
#include "doppio/workspace/loop_body.h"
#include "doppio/workspace/registry.h"

namespace doppio::internal {
namespace {

struct Loop {
  static constexpr std::string_view kName = "Loop";
  static constexpr std::string_view kDoc =
      "Calls a net until a count is reached or a condition fails. The net may read the blobs "
      "around it, but what it writes is its own.";
  LoopArgs args;
  std::shared_ptr<LoopBody> body;
  Tensor iteration = Tensor(DType::kInt64, {});

  void Describe(Schema& op) {
    op.Input("trip_count", TypeList<int64_t>(), "One element: the most iterations to run.");
    op.Input("condition", TypeList<bool>(), "One element: whether to run the first.");
    op.AnyInputs("states", kAnyType, "Their first values.");
    op.AnyOutputs("results", "The last values of the states, and then the stacked outputs.");
    args.Describe(op,
                  "Required. Its external_input lists the states and then the number of the "
                  "iteration. Its external_output lists the next states, the values to stack, and "
                  "then whether to go on.");
  }

  void Run(const WorkspaceOpContext& context) {
    if (!body) body = std::make_shared<LoopBody>(context, args, 1, 1);
    const int64_t count = TripCount(context);
    bool goes_on = ReadFlag(context.inputs[1]->tensor(), context.names.inputs[1]);
    body->Begin(2);
    for (int64_t i = 0; goes_on && i < count; ++i) {
      iteration.values<int64_t>()[0] = i;
      body->Iterate({&iteration, 1});
      goes_on = ReadFlag(body->ExtraOutput(0), *args.body->external_output().rbegin());
    }
    body->Finish({&iteration, 1});
  }

  static int64_t TripCount(const WorkspaceOpContext& context) {
    const Tensor& count = InputOf(context, 0);
    Require(count.dtype() == DType::kInt64 && count.shape().elements() == 1,
            "'{}' is {}, but must be one int64", context.names.inputs[0], count.spec());
    int64_t value = 0;
    CopyInto(count, {count.spec(), &value});
    return value;
  }
};

struct Scan {
  static constexpr std::string_view kName = "Scan";
  static constexpr std::string_view kDoc =
      "Calls a net for each position along an axis of some tensors. The net may read the blobs "
      "around it, but what it writes is its own.";
  LoopArgs args;
  int64_t scanned = 1;
  Integers input_axes;
  Integers input_directions;
  std::shared_ptr<LoopBody> body;
  std::vector<Tensor> slices;

  void Describe(Schema& op) {
    op.Inputs("inputs", kAnyType, "The first values of the states, and then the tensors to scan.");
    op.AnyOutputs("results", "The last values of the states, and then the stacked outputs.");
    args.Describe(
        op,
        "Required. Its external_input lists the states and then a slice of each scanned "
        "tensor. Its external_output lists the next states and then the values to stack.");
    op.Arg("scanned", scanned, "How many tensors it scans.").AtLeast(1);
    op.Arg("input_axes", input_axes, "The axis of each, which its slices lack; 0 if absent.");
    op.Arg("input_directions", input_directions, "For each, 1 to go from its end.").Between(0, 1);
  }

  void Run(const WorkspaceOpContext& context) {
    if (!body) body = std::make_shared<LoopBody>(context, args, scanned, 0);
    RequireEntries("input_axes", input_axes, scanned);
    RequireEntries("input_directions", input_directions, scanned);
    slices.resize(scanned);
    std::vector<Tensor> sources(scanned);
    std::vector<ops::AxisRange> positions;
    int64_t length = 0;
    for (size_t i = 0; i < slices.size(); ++i) {
      const Tensor& x = InputOf(context, body->state_count() + i);
      const InputSpec input = {x.spec(), context.names.inputs[body->state_count() + i]};
      const int axis = input.Axis(EntryOrZero(input_axes, i));
      if (i == 0) length = x.shape()[axis];
      Require(x.shape()[axis] == length, "{} has {} positions along axis {}, but the first has {}",
              input, x.shape()[axis], axis, length);
      sources[i] = x.device().is_cuda() ? x.To({}) : Borrowed(x.spec(), x.data());
      positions.push_back({x.spec(), axis, 0});
      slices[i].Resize({x.dtype(), ops::WithoutAxis(x.shape(), axis), x.spec().quantization});
    }

    body->Begin(0);
    for (int64_t step = 0; step < length; ++step) {
      for (size_t i = 0; i < slices.size(); ++i) {
        positions[i].start = EntryOrZero(input_directions, i) != 0 ? length - 1 - step : step;
        positions[i].Read(sources[i].data(), slices[i].data());
      }
      body->Iterate(slices);
    }
    body->Finish(slices);
  }
};

}  // namespace

std::span<const OpEntry> LoopOps() { return kWorkspaceOps<Loop, Scan>; }

}  // namespace doppio::internal

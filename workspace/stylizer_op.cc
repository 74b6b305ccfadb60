#include "doppio/workspace/stylizer_op.h"

#include "doppio/operators/image/stylizer.h"
#include "doppio/runtime/net/placement.h"
#include "doppio/runtime/net/workspace_op.h"

namespace doppio::internal {
namespace {

// A net of one StylizerPreprocess, whose blobs borrow the memory of those outside.
class PreprocessingNet {
 public:
  explicit PreprocessingNet(const WorkspaceOpContext& context)
      : environment_{context.environment.registry, std::make_shared<BlobTable>()} {
    NetDef def;
    OperatorDef& op = *def.add_op();
    op.set_type(std::string(ops::StylizerPreprocess::kName));
    for (const char* name : {"X", "mean", "noise"}) op.add_input(name);
    op.add_output("Y");
    PlaceOn(context.device, def);
    net_.emplace(def, SourceOpsOf(def, environment_), environment_);
  }

  void Run(const std::array<TensorView, 3>& inputs, const TensorView& result, int threads) {
    const auto lend = [](const TensorView& view, Blob& blob) {
      blob.Set(Borrowed(view.spec, view.data, view.device));
    };
    const Step& step = net_->steps()[0];
    for (size_t i = 0; i < inputs.size(); ++i) lend(inputs[i], *step.inputs()[i]);
    lend(result, *step.outputs()[0]);
    environment_.threads = threads;
    net_->Run();
  }

 private:
  Environment environment_;
  std::optional<Net> net_;
};

struct PreprocessWithHiddenNoise {
  static constexpr std::string_view kName = ops::StylizerNoise::kReader;
  static constexpr std::string_view kDoc =
      "Starts a style transfer net: drops alpha, subtracts the mean, and adds noise that repeats "
      "along the pixels and their channels. The noise is the blob `__CAFFE2_STYLIZER_NOISE__`. If "
      "that has no value, it gets a normal draw that is the same every time.";
  ops::StylizerNoise noise;
  Blob* noise_blob = nullptr;
  std::shared_ptr<PreprocessingNet> net;

  void Describe(Schema& op) {
    op.Input("X", TypeList<uint8_t>(), "[N, H, W, 4].");
    op.Input("mean", kFloat32, "One for each of the first 3 channels.");
    op.Output("Y", "[N, 3, H, W], of float32.");
    op.Arg("noise_size", noise.size, "The elements after which the noise repeats.")
        .Between(1, 1 << 24);
    op.Arg("noise_std", noise.deviation, "The standard deviation of the draw.");
  }

  static void Infer(Specs& io) {
    io.SetOutput(0, DType::kFloat32,
                 ops::StylizerPreprocess::ResultShape(io.input(0), io.input(1)));
  }

  void Run(const WorkspaceOpContext& context) {
    if (noise_blob == nullptr)
      noise_blob = &context.environment.blobs->FindOrAdd(ops::StylizerNoise::kBlob);
    if (noise_blob->tensor().dtype() == DType::kUndefined) noise_blob->Set(noise.Draw());
    Blob* const result = context.outputs[0];
    Require(result != noise_blob && std::ranges::count(context.inputs, result) == 0,
            "cannot run in place");
    const Tensor& x = context.inputs[0]->tensor();
    const Tensor& mean = context.inputs[1]->tensor();
    const Tensor period = noise.PeriodOf(noise_blob->tensor());
    result->Resized({DType::kFloat32, ops::StylizerPreprocess::ResultShape(x.spec(), mean.spec())},
                    context.device);
    result->CountWrite();
    if (!net) net = std::make_shared<PreprocessingNet>(context);
    net->Run({TensorView(x), TensorView(mean), TensorView(period)}, TensorView(result->tensor()),
             context.environment.threads);
  }
};

}  // namespace

std::span<const OpEntry> StylizerOps() { return kWorkspaceOps<PreprocessWithHiddenNoise>; }

}  // namespace doppio::internal

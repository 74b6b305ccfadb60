#include "doppio/workspace/stylizer_op.h"

#include <random>

#include "doppio/runtime/cpu/threads.h"
#include "doppio/runtime/net/workspace_op.h"

namespace doppio::internal {
namespace {

struct StylizerPreprocess {
  static constexpr std::string_view kName = "PackedInt8BGRANHWCToNCHWCStylizerPreprocess";
  static constexpr std::string_view kDoc =
      "Starts a style transfer net: drops alpha, subtracts the mean, and adds noise that repeats "
      "along the pixels and their channels. The noise is the blob `__CAFFE2_STYLIZER_NOISE__`. If "
      "that has no value, it gets a normal draw that is the same every time.";
  static constexpr std::string_view kNoiseBlob = "__CAFFE2_STYLIZER_NOISE__";
  int64_t noise_size = 491;
  float noise_std = 10;
  Blob* noise = nullptr;

  void Describe(Schema& op) {
    op.Input("X", TypeList<uint8_t>(), "[N, H, W, 4].");
    op.Input("mean", kFloat32, "One for each of the first 3 channels.");
    op.Output("Y", "[N, 3, H, W], of float32.");
    op.Arg("noise_size", noise_size, "The elements after which the noise repeats.")
        .Between(1, 1 << 24);
    op.Arg("noise_std", noise_std, "The standard deviation of the draw.");
  }

  static Shape ResultShape(const TensorSpec& x, const TensorSpec& mean) {
    Require(x.dtype == DType::kUInt8 && x.shape.rank() == 4 && x.shape[3] == 4,
            "X is {}, but must be uint8 with 4 dimensions, and 4 channels along the last", x);
    Require(mean.dtype == DType::kFloat32 && mean.shape.elements() == 3,
            "the mean is {}, but must be 3 of float32", mean);
    return {x.shape[0], 3, x.shape[1], x.shape[2]};
  }

  static void Infer(Specs& io) {
    io.SetOutput(0, DType::kFloat32, ResultShape(io.input(0), io.input(1)));
  }

  void Run(const WorkspaceOpContext& context) {
    if (noise == nullptr) noise = &context.environment.blobs->FindOrAdd(kNoiseBlob);
    if (noise->tensor().dtype() == DType::kUndefined) noise->Set(DrawNoise());
    Blob* const result = context.outputs[0];
    Require(result != noise && std::ranges::count(context.inputs, result) == 0,
            "cannot run in place");
    const Tensor x = OnHost(*context.inputs[0]);
    const Tensor mean = OnHost(*context.inputs[1]);
    const Tensor pattern = OnHost(*noise);
    Require(pattern.dtype() == DType::kFloat32 && pattern.shape().elements() >= noise_size,
            "'{}' is {}, but must be at least {} of float32", kNoiseBlob, pattern.spec(),
            noise_size);
    const Shape shape = ResultShape(x.spec(), mean.spec());
    auto* y = static_cast<float*>(result->Resized({DType::kFloat32, shape}, {}));
    result->CountWrite();
    if (shape.elements() > 0) {
      Convert(shape, x.values<uint8_t>().data(), mean.values<float>().data(),
              pattern.values<float>().data(), y);
    }
  }

  void Convert(const Shape& shape, const uint8_t* x, const float* mean, const float* pattern,
               float* y) const {
    const int64_t height = shape[2];
    const int64_t width = shape[3];
    ParallelForDynamic(shape[0] * height, 3 * width, [&](Share share) {
      for (int64_t row = share.begin; row < share.end; ++row) {
        const uint8_t* from = x + 4 * row * width;
        float* to = y + (row / height * 2 * height + row) * width;
        int64_t phase = row % height * width * 3 % noise_size;
        for (int64_t i = 0; i < width; ++i) {
          for (int channel = 0; channel < 3; ++channel) {
            to[channel * height * width + i] =
                static_cast<float>(from[4 * i + channel]) - mean[channel] + pattern[phase];
            if (++phase == noise_size) phase = 0;
          }
        }
      }
    });
  }

  static Tensor OnHost(const Blob& blob) {
    const Tensor& value = blob.tensor();
    return value.device().is_cuda() ? value.To({}) : Borrowed(value.spec(), value.data());
  }

  // The seed is fixed, so that all threads of a Predictor give an image the same style.
  Tensor DrawNoise() const {
    Tensor draw(DType::kFloat32, {noise_size});
    std::mt19937 bits;
    std::normal_distribution<float> normal;
    for (float& value : draw.values<float>()) value = noise_std * normal(bits);
    return draw;
  }
};

}  // namespace

std::span<const OpEntry> StylizerOps() { return kWorkspaceOps<StylizerPreprocess>; }

}  // namespace doppio::internal

#include "doppio/operators/conv/conv_kernels.h"
#include "doppio/operators/conv/cudnn.h"
#include "doppio/operators/conv/parts.h"
#include "doppio/operators/cuda/host.h"
#include "doppio/operators/elementwise/binary.h"

namespace doppio::ops {
namespace {

// cuDNN pads both sides alike. Where that would give another size, it gets a padded copy of X.
class Frame {
 public:
  explicit Frame(const Convolution& conv) : given_(conv), framed_(conv) {
    const auto span = [](const Extent& e) { return (e.kernel - 1) * e.dilation + 1; };
    std::vector<Extent>& extents = framed_.window.extents;
    copied_ = std::any_of(extents.begin(), extents.end(), [&](const Extent& e) {
      const int64_t spare = e.in + 2 * e.pad_begin - span(e);
      return spare < 0 || spare / e.stride + 1 != e.out;
    });
    if (!copied_) return;
    for (Extent& e : extents) {
      e.in = (e.out - 1) * e.stride + span(e);
      e.pad_begin = e.pad_end = 0;
    }
  }

  const Convolution& conv() const { return framed_; }

  // For the padded copy, if there is one.
  Slot Room(Chain& chain) const {
    return chain.Temporary(copied_ ? framed_.input().elements() * sizeof(float) : 0);
  }

  // Where cuDNN finds X, which is the chain's first input.
  Slot AddInput(Chain& chain) const {
    if (!copied_) return Chain::In(0);
    const Slot padded = Room(chain);
    chain.Add(PrepareReframe(given_, +1, framed_), {Chain::In(0)}, {padded});
    return padded;
  }

  // Adds `kernel`, which writes dX. It may overwrite `x`, the slot that AddInput gave.
  void AddInputGradient(Chain& chain, const Kernel& kernel, std::vector<Slot> inputs, Slot x,
                        Slot dx) const {
    chain.Add(kernel, std::move(inputs), {copied_ ? x : dx});
    if (copied_) chain.Add(PrepareReframe(framed_, -1, given_), {x}, {dx});
  }

 private:
  static cuda::Image ImageOf(const Window& window) {
    return {window.planes(), window.ThreeExtents(), &Extent::in, window.inner()};
  }

  Kernel PrepareReframe(const Convolution& from, int64_t sign, const Convolution& to) const {
    const std::array<Extent, 3> e = given_.window.ThreeExtents();
    const std::array shift = {sign * e[0].pad_begin, sign * e[1].pad_begin, sign * e[2].pad_begin};
    return {"pad",
            [shift, source = ImageOf(from.window), target = ImageOf(to.window)](const Buffers& io) {
              cuda::Reframe(QueueOf(io), source, io.in<float>(0), shift, target, io.out<float>(0));
            }};
  }

  const Convolution& given_;
  Convolution framed_;
  bool copied_;
};

// (X, W, dY) -> (dW, and dX if wanted)
std::optional<Kernel> PrepareGradients(const Convolution& conv, bool with_dx,
                                       const CudaDevice& gpu) {
  if (HasNoProducts(conv)) return PrepareZeroGradients(conv, with_dx, gpu);
  const Frame frame(conv);
  const std::optional<Kernel> dw = PrepareCudnn(ConvPass::kFilterGradient, frame.conv(), gpu);
  if (!dw) return std::nullopt;
  Chain chain;
  const Slot x = frame.AddInput(chain);
  chain.Add(*dw, {x, Chain::In(2)}, {Chain::Out(0)});
  if (with_dx) {
    const std::optional<Kernel> dx = PrepareCudnn(ConvPass::kInputGradient, frame.conv(), gpu);
    if (!dx) return std::nullopt;
    frame.AddInputGradient(chain, *dx, {Chain::In(1), Chain::In(2)}, x, Chain::Out(1));
  }
  return chain.Finish(dw->name);
}

}  // namespace

std::optional<Kernel> Conv::Cuda(const Plan& plan, const CudaDevice& gpu) {
  if (HasNoProducts(plan.conv)) return PrepareWithoutProducts(plan, gpu);
  const Frame frame(plan.conv);
  const std::optional<Kernel> products = PrepareCudnn(ConvPass::kForward, frame.conv(), gpu);
  if (!products) return std::nullopt;
  Chain chain;
  const Slot x = frame.AddInput(chain);
  chain.Add(*products, {x, Chain::In(1)}, {Chain::Out(0)});
  if (plan.bias) {
    const ChannelView y = plan.conv.output();
    const Broadcast shapes = {DType::kFloat32, y.shape(), y.channel_shape(), y.shape()};
    chain.Add(PrepareBinary(Arithmetic::kAdd, shapes, gpu), {Chain::Out(0), Chain::In(2)},
              {Chain::Out(0)});
  }
  return chain.Finish(products->name);
}

std::optional<Kernel> PrepareInputGradient(const Convolution& conv, const CudaDevice& gpu) {
  const Frame frame(conv);
  const std::optional<Kernel> dx = PrepareCudnn(ConvPass::kInputGradient, frame.conv(), gpu);
  if (!dx) return std::nullopt;
  Chain chain;
  frame.AddInputGradient(chain, *dx, {Chain::In(0), Chain::In(1)}, frame.Room(chain),
                         Chain::Out(0));
  return chain.Finish(dx->name);
}

std::optional<Kernel> ConvGradient::Cuda(const Plan& plan, const CudaDevice& gpu) {
  const std::optional<Kernel> products =
      PrepareGradients(plan.conv, plan.wanted.dx.has_value(), gpu);
  return products ? std::optional(WithBiasGradient(plan, *products, gpu)) : std::nullopt;
}

}  // namespace doppio::ops

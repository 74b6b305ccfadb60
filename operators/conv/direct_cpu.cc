// Direct convolution through oneDNN. It picks its own layouts, so activations are reordered on the
// way in and out, and filters are packed once for each time they are written.
#include "doppio/operators/conv/algorithms.h"
#include "doppio/operators/onednn/primitive.h"

namespace doppio::ops {
namespace {

using onednn::AnyLayout;
using onednn::Desc;
using onednn::Dims;

constexpr auto kDirect = dnnl::algorithm::convolution_direct;

// A tensor as oneDNN counts its axes, [leading..., channels, spatial...], in the blob's layout.
struct Image {
  Image(Dims leading, int64_t channels, const Shape& spatial, bool channels_last)
      : dims(std::move(leading)) {
    const size_t channel_axis = dims.size();
    dims.push_back(channels);
    dims.insert(dims.end(), spatial.begin(), spatial.end());

    Dims strides(dims.size(), 1);
    int64_t stride = channels_last ? channels : 1;
    for (size_t axis = dims.size(); axis-- > 0;) {
      if (channels_last && axis == channel_axis) continue;
      strides[axis] = stride;
      stride *= dims[axis];
    }
    plain = onednn::Strided(dims, strides);
  }

  Dims dims;
  Desc plain;
};

class Problem {
 public:
  explicit Problem(const Convolution& conv)
      : x({conv.window.batch}, conv.window.channels, conv.window.Dims(&Extent::in),
          conv.window.channels_last),
        w(conv.groups > 1 ? Dims{conv.groups, conv.filters / conv.groups} : Dims{conv.filters},
          conv.window.channels / conv.groups, conv.window.Dims(&Extent::kernel),
          conv.window.channels_last),
        y({conv.window.batch}, conv.filters, conv.window.Dims(&Extent::out),
          conv.window.channels_last) {
    for (const Extent& extent : conv.window.extents) {
      strides_.push_back(extent.stride);
      gaps_.push_back(extent.dilation - 1);
      pads_begin_.push_back(extent.pad_begin);
      pads_end_.push_back(extent.pad_end);
    }
  }

  auto Forward(dnnl::prop_kind kind, const Desc& bias) const {
    return onednn::Choose<dnnl::convolution_forward>(kind, kDirect, AnyLayout(x.dims),
                                                     AnyLayout(w.dims), bias, AnyLayout(y.dims),
                                                     strides_, gaps_, pads_begin_, pads_end_);
  }

  template <class Primitive>
  auto Backward() const {
    return onednn::ChooseBackward<Primitive>(
        Forward(dnnl::prop_kind::forward_training, Desc()), kDirect, AnyLayout(x.dims),
        AnyLayout(w.dims), AnyLayout(y.dims), strides_, gaps_, pads_begin_, pads_end_);
  }

  Image x;
  Image w;
  Image y;

 private:
  Dims strides_;
  Dims gaps_;
  Dims pads_begin_;
  Dims pads_end_;
};

// Adds primitives to a chain, with the reorders that they need around them.
struct Stages {
  Chain chain;

  Slot Read(Slot slot, const Image& image, const Desc& wanted) {
    if (wanted == image.plain) return slot;
    const Slot reordered = chain.Temporary(wanted.get_size());
    chain.Add(onednn::PrepareReorder(image.plain, wanted), {slot}, {reordered});
    return reordered;
  }

  Slot ReadFilters(const Image& filters, const Desc& wanted, int input = 1) {
    if (wanted == filters.plain) return Chain::In(input);
    return chain.Packed(input, wanted.get_size(), onednn::PrepareReorder(filters.plain, wanted));
  }

  // `result` is what the primitive writes; it ends up as `image` in `output`.
  std::string Compute(const dnnl::primitive_desc_base& chosen,
                      std::vector<onednn::Argument> arguments, std::vector<Slot> inputs,
                      const onednn::Argument& result, const Image& image, Slot output) {
    const bool plain = result.desc == image.plain;
    const Slot target = plain ? output : chain.Temporary(result.desc.get_size());
    const Kernel kernel = onednn::PreparePrimitive(chosen, std::move(arguments), {result});
    chain.Add(kernel, std::move(inputs), {target});
    if (!plain) chain.Add(onednn::PrepareReorder(result.desc, image.plain), {target}, {output});
    return kernel.name;
  }

  std::string ComputeInputGradient(const auto& chosen, Slot dy, Slot w, const Image& x,
                                   Slot output) {
    return Compute(
        chosen,
        {{DNNL_ARG_DIFF_DST, chosen.diff_dst_desc()}, {DNNL_ARG_WEIGHTS, chosen.weights_desc()}},
        {dy, w}, {DNNL_ARG_DIFF_SRC, chosen.diff_src_desc()}, x, output);
  }
};

}  // namespace

Kernel PrepareDirectGradients(const Convolution& conv, bool with_dx) {
  Stages stages;
  const Problem problem(conv);
  const auto for_w = problem.Backward<dnnl::convolution_backward_weights>();
  const Slot x = stages.Read(Chain::In(0), problem.x, for_w.src_desc());
  Slot dy = stages.Read(Chain::In(2), problem.y, for_w.diff_dst_desc());
  const std::string name = stages.Compute(
      for_w, {{DNNL_ARG_SRC, for_w.src_desc()}, {DNNL_ARG_DIFF_DST, for_w.diff_dst_desc()}},
      {x, dy}, {DNNL_ARG_DIFF_WEIGHTS, for_w.diff_weights_desc()}, problem.w, Chain::Out(0));
  if (!with_dx) return stages.chain.Finish(name);

  const auto for_x = problem.Backward<dnnl::convolution_backward_data>();
  if (for_x.diff_dst_desc() != for_w.diff_dst_desc()) {
    dy = stages.Read(Chain::In(2), problem.y, for_x.diff_dst_desc());
  }
  const Slot w = stages.ReadFilters(problem.w, for_x.weights_desc());
  stages.ComputeInputGradient(for_x, dy, w, problem.x, Chain::Out(1));
  return stages.chain.Finish(name);
}

Kernel PrepareDirectInputGradient(const Convolution& conv) {
  Stages stages;
  const Problem problem(conv);
  const auto chosen = problem.Backward<dnnl::convolution_backward_data>();
  const Slot dy = stages.Read(Chain::In(1), problem.y, chosen.diff_dst_desc());
  const Slot w = stages.ReadFilters(problem.w, chosen.weights_desc(), 0);
  return stages.chain.Finish(stages.ComputeInputGradient(chosen, dy, w, problem.x, Chain::Out(0)));
}

Kernel PrepareDirect(const Conv::Plan& plan) {
  const Problem problem(plan.conv);
  const Desc bias = plan.bias ? onednn::Strided({plan.conv.filters}, {1}) : Desc();
  const auto chosen = problem.Forward(dnnl::prop_kind::forward_inference, bias);

  Stages stages;
  std::vector<onednn::Argument> arguments = {{DNNL_ARG_SRC, chosen.src_desc()},
                                             {DNNL_ARG_WEIGHTS, chosen.weights_desc()}};
  std::vector<Slot> inputs = {stages.Read(Chain::In(0), problem.x, chosen.src_desc()),
                              stages.ReadFilters(problem.w, chosen.weights_desc())};
  if (plan.bias) {
    arguments.push_back({DNNL_ARG_BIAS, bias});
    inputs.push_back(Chain::In(2));
  }
  const std::string name = stages.Compute(
      chosen, arguments, inputs, {DNNL_ARG_DST, chosen.dst_desc()}, problem.y, Chain::Out(0));
  return stages.chain.Finish(name);
}

}  // namespace doppio::ops

// Scaled dot-product attention with softmax or entmax. docs/attention.md has the method.
#pragma once

#include "doppio/kernels/chain/chain.h"
#include "doppio/kernels/copy/bytes.h"
#include "doppio/kernels/map/in_float32.h"
#include "doppio/operators/attention/params.h"
#include "doppio/runtime/op/operator.h"

namespace doppio::ops {

// (Q, K, V, mask, alpha) -> (Y, Support). Those that the params do not have are null, and Support
// may be. No size may be 0 but `width`.
Kernel PrepareAttention(const AttentionParams& params, const CpuDevice& cpu);

// (Q, K, V, mask, alpha, Support, dY) -> (dQ, dK, dV, dMask, dAlpha), likewise. dMask is only for
// an additive mask.
Kernel PrepareAttentionGradient(const AttentionParams& params, const CpuDevice& cpu);

// The arithmetic that does not depend on the values: the scores, and for softmax all the rest.
double AttentionFlops(const AttentionParams& params);

// An operator's blobs, and the slots in which one of the kernels above finds them.
struct AttentionCall {
  AttentionParams params;
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
  std::vector<Slot> kernel_inputs;
  std::vector<Slot> kernel_outputs;
  // The outputs that are all zeros. If that is all of them, there is no kernel to run.
  std::vector<int> zero_outputs;

  bool has_kernel() const { return zero_outputs.size() < outputs.size(); }
};

// The operator's kernel: what `prepare` makes, with the outputs that are zeros and the conversions.
template <class Device>
Kernel PrepareAttentionCall(const AttentionCall& call, const Device& device,
                            Kernel (*prepare)(const AttentionParams&, const Device&),
                            PrepareConversion convert) {
  Chain chain;
  for (const int i : call.zero_outputs) {
    const TensorSpec wide = {Widened(call.outputs[i].dtype), call.outputs[i].shape};
    chain.Add(PrepareZeros(wide.bytes(), device), {}, {Out(i)});
  }
  const Kernel kernel = call.has_kernel() ? prepare(call.params, device) : Kernel{"zeros"};
  if (call.has_kernel()) chain.Add(kernel, call.kernel_inputs, call.kernel_outputs);
  return InFloat32(chain.Finish(kernel.name), call.inputs, call.outputs, convert);
}

class AttentionArgs {
 protected:
  // The optional inputs, which come last, and the arguments.
  void DescribeRest(Schema& op);

  // Checks Q, K and V, and the optional inputs from `first_optional` on.
  AttentionCall Resolve(const Specs& io, int first_optional) const;

  bool mask_gradient() const { return mask_gradient_; }

 private:
  std::optional<float> scale_;
  float alpha_ = 1;
  bool causal_ = false;
  bool mask_gradient_ = true;
};

struct Attention : AttentionArgs {
  static constexpr std::string_view kName = "Attention";
  static constexpr std::string_view kDoc =
      "Y = entmax(scale * Q K^T + mask) V for each head, in memory that grows only with the "
      "length.";

  void Describe(Schema& op);
  AttentionCall Infer(Specs& io) const;
  static double Flops(const AttentionCall& call) { return AttentionFlops(call.params); }
  static Kernel Cpu(const AttentionCall& call, const CpuDevice& cpu);
  static Kernel Cuda(const AttentionCall& call, const CudaDevice& gpu);
  void Gradient(Backward& g) const;
};

struct AttentionGradient : AttentionArgs {
  static constexpr std::string_view kName = "AttentionGradient";
  static constexpr std::string_view kDoc = "The gradients of Attention.";

  void Describe(Schema& op);
  AttentionCall Infer(Specs& io) const;
  static double Flops(const AttentionCall& call);
  static Kernel Cpu(const AttentionCall& call, const CpuDevice& cpu);
  static Kernel Cuda(const AttentionCall& call, const CudaDevice& gpu);
};

}  // namespace doppio::ops

// The arguments that Caffe2 reads, or that its builders pass, but that no operator here declares.
#include <algorithm>
#include <array>

#include "doppio/runtime/op/arguments.h"

namespace doppio::internal {
namespace {

// Both lists are separated by spaces. An operator stands for its gradient too, which inherits its
// arguments, and Conv for Conv2D. Int8* stands for all whose names start with Int8.
struct OperatorArguments {
  std::string_view operators;
  std::string_view names;
};

// Caffe2's model builders put these on any operator. They are not read, or only choose between
// implementations of the same result.
constexpr std::string_view kHints =
    "algo allow_broadcast_fastpath convolution_transform_strategy cudnn_exhaustive_search "
    "cudnn_state deterministic enable_tensor_core exhaustive_search float16_compute force_algo "
    "force_algo_dgrad force_algo_fwd force_algo_wgrad is_test net_pos order shared_buffer "
    "use_cudnn ws_nbytes_limit";

constexpr auto kWithoutEffect = std::to_array<OperatorArguments>({
    // Passed by Caffe2's builders, or read by one of its engines.
    {"Add Sub", "use_grad_hack"},
    {"BatchBoxCox", "min_block_size naive"},
    {"BatchMatMul", "use_scratch"},
    {"ChannelShuffle Int8ChannelShuffle", "kernel"},
    {"Conv ConvTranspose", "conv_algorithm training_mode"},
    {"ConvTranspose", "no_bias"},
    {"FC", "freeze_bias"},
    {"GRUUnit", "forget_bias"},
    {"Int8*", "followed_by measure_quantization_error"},
    {"RecurrentNetwork",
     "enable_rnn_executor recompute_blobs_on_backward rnn_executor.max_cuda_streams "
     "rnn_executor.num_threads rnn_executor_debug"},
    {"SoftmaxWithLoss SpatialSoftmaxWithLoss", "only_loss"},
    {"SparseAdagrad", "counter_halflife"},
    // The gradient of the step net, which is derived again here.
    {"RecurrentNetwork",
     "backward_link_external backward_link_internal backward_link_offset backward_step_net "
     "param_grads"},
    // Read by a base class in Caffe2, and then not used.
    {"AveragePool LpPool MaxPool PadImage", "group"},
    {"PadImage", "kernel kernels kernel_h kernel_w"},
    {"AbsGradient CosGradient EluGradient ErfGradient GeluGradient HardSigmoidGradient "
     "ReciprocalGradient ReluGradient RsqrtGradient SigmoidGradient SinGradient TanhGradient",
     "axis axis_str broadcast"},
    // Inherited from the forward operator.
    {"ConvGradient ConvTransposeGradient", "no_gradient_to_input"},
    {"HalfToFloat", "clip"},
    {"RMSNormGradient", "eps"},
    {"LengthsTopKGradient", "k"},
    {"SparseToDenseMaskGradient", "max_skipped_indices return_presence_mask"},
    {"UnsortedSegmentMean UnsortedSegmentSum UnsortedSegmentWeightedSum", "num_segments"},
    {"LengthsWeightedSumGradient LengthsWeightedSumWithMainInputGradient "
     "SortedSegmentWeightedSumGradient UnsortedSegmentWeightedSumGradient "
     "SparseLengthsWeightedSumGradient SparseLengthsIndicesInGradientWeightedSumGradient "
     "SparseLengthsIndicesInGradientWeightedSumWithMainInputGradient",
     "grad_on_weights"},
    {"SparseToDense", "dense_gradient"},
    {"SpatialBNGradient", "momentum"},
    {"TopKGradient", "k pad"},
});

// Those of which only Caffe2's default is implemented.
struct DefaultOnly {
  OperatorArguments arguments;
  std::string_view value;
};

constexpr auto kDefaultOnly = std::to_array<DefaultOnly>({
    {{"Conv", "activation"}, "identity"},
    {{"Conv Int8Conv Int8ConvRelu PadImage", "global_pooling"}, "0"},
    {{"Int8*", "dequantize_output quantize_channelwise quantize_groupwise"}, "0"},
    {{"Int8*", "activation_quantization_precision weight_quantization_precision"}, "8"},
    {{"PadImage", "legacy_pad"}, "0"},
    {{"PadImage", "stride strides stride_h stride_w dilation dilations dilation_h dilation_w"},
     "1"},
});

bool HasWord(std::string_view words, std::string_view word) {
  for (size_t begin = 0; begin < words.size();) {
    const size_t end = std::min(words.find(' ', begin), words.size());
    if (words.substr(begin, end - begin) == word) return true;
    begin = end + 1;
  }
  return false;
}

bool Covers(const OperatorArguments& arguments, std::string_view type, std::string_view name) {
  constexpr std::string_view kSuffix = "Gradient";
  const bool gradient = type.ends_with(kSuffix);
  std::string_view forward = gradient ? type.substr(0, type.size() - kSuffix.size()) : type;
  if (forward.ends_with("1D") || forward.ends_with("2D") || forward.ends_with("3D"))
    forward.remove_suffix(2);
  const std::string plain = std::string(forward).append(gradient ? kSuffix : "");
  return (HasWord(arguments.operators, plain) || HasWord(arguments.operators, forward) ||
          (arguments.operators == "Int8*" && type.starts_with("Int8"))) &&
         HasWord(arguments.names, name);
}

// Whether the string, the integer or every one of the integers is written as `value`.
bool HoldsOnly(const Argument& arg, std::string_view value) {
  const auto is_value = [&](int64_t number) { return std::to_string(number) == value; };
  if (arg.has_s()) return arg.s() == value;
  if (arg.has_i()) return is_value(arg.i());
  return arg.ints_size() > 0 && std::ranges::all_of(arg.ints(), is_value);
}

}  // namespace

bool AcceptUndeclared(std::string_view type, const Argument& arg) {
  if (HasWord(kHints, arg.name())) return true;
  // Caffe2's RmsProp builder misspells `value` like this. Any other number deserves its warning.
  if (type == "ConstantFill" && arg.name() == "values") return arg.has_f() && arg.f() == 0;
  for (const DefaultOnly& rule : kDefaultOnly) {
    if (!Covers(rule.arguments, type, arg.name())) continue;
    Require(HoldsOnly(arg, rule.value), "argument '{}' is implemented only for its default, {}",
            arg.name(), rule.value);
    return true;
  }
  return std::ranges::any_of(kWithoutEffect, [&](const OperatorArguments& arguments) {
    return Covers(arguments, type, arg.name());
  });
}

}  // namespace doppio::internal

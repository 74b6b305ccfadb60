#include "doppio/operators/window.h"

#include "doppio/runtime/cpu/threads.h"

namespace doppio::ops {
namespace {

using internal::CeilDiv;

// The limit of each argument. It keeps every product of two, and every lane's index, from
// overflowing.
constexpr int64_t kMaxGeometry = 1 << 24;

enum LegacyPad : int64_t { kExplicit, kValid, kSame, kCaffePooling };

void DescribeSize(Schema& op, std::string_view name, auto& field, int64_t min,
                  std::string_view doc) {
  op.Arg(name, field, doc).Between(min, kMaxGeometry);
}

void DescribePadSpellings(Schema& op, auto& pad, int64_t min) {
  DescribeSize(op, "pad", pad.all, min, "Padding on every side; 0 if absent.");
  DescribeSize(op, "pads", pad.list, min, "The leading pad of each axis, then the trailing ones.");
  DescribeSize(op, "pad_t", pad.named[0], min, "At the top, with the next three.");
  DescribeSize(op, "pad_l", pad.named[1], min, "On the left.");
  DescribeSize(op, "pad_b", pad.named[2], min, "At the bottom.");
  DescribeSize(op, "pad_r", pad.named[3], min, "On the right.");
}

}  // namespace

void WindowArgs::Describe(Schema& op) {
  // Global pooling may come with a kernel of 0.
  DescribeSize(op, "kernel", kernel_.all, 0, "The window's size along every spatial axis.");
  DescribeSize(op, "kernels", kernel_.list, 0, "The same, per axis.");
  DescribeSize(op, "kernel_h", kernel_.named[0], 0, "Its height, with `kernel_w`.");
  DescribeSize(op, "kernel_w", kernel_.named[1], 0, "Its width.");
  DescribeSize(op, "stride", stride_.all, 1, "The step between windows; 1 if absent.");
  DescribeSize(op, "strides", stride_.list, 1, "The same, per axis.");
  DescribeSize(op, "stride_h", stride_.named[0], 1, "The step down, with `stride_w`.");
  DescribeSize(op, "stride_w", stride_.named[1], 1, "The step across.");
  DescribeSize(op, "dilation", dilation_.all, 1, "The step within a window; 1 if absent.");
  DescribeSize(op, "dilations", dilation_.list, 1, "The same, per axis.");
  DescribeSize(op, "dilation_h", dilation_.named[0], 1, "The step down, with `dilation_w`.");
  DescribeSize(op, "dilation_w", dilation_.named[1], 1, "The step across.");
  DescribePadSpellings(op, pad_, 0);
  order_.Describe(op);
  op.Arg("legacy_pad", legacy_pad_,
         "0: as given. 1 (VALID): none. 2 (SAME): for ceil(size / stride) outputs. 3: as given, "
         "with the output size rounded up as in Caffe.")
      .Between(kExplicit, kCaffePooling);
  op.Arg("auto_pad", auto_pad_,
         "Pads so that only the stride changes the size. An odd pad goes at the end for "
         "SAME_UPPER, and at the start for SAME_LOWER.")
      .OneOf({"NOTSET", "SAME_UPPER", "SAME_LOWER"});
}

void WindowArgs::DescribePooling(Schema& op) {
  Describe(op);
  op.Arg("ceil_mode", ceil_mode_,
         "Rounds the output size up, unless the last window would start after the image.");
}

// These pads may be negative, which crops.
void WindowArgs::DescribePads(Schema& op) {
  DescribePadSpellings(op, pad_, -kMaxGeometry);
  order_.Describe(op);
}

void WindowArgs::DescribeTransposed(Schema& op) {
  Describe(op);
  DescribeSize(
      op, "adj", adj_.all, 0,
      "Added to the result's size; at most the stride, or below the dilation. 0 if absent.");
  DescribeSize(op, "adjs", adj_.list, 0, "The same, per axis.");
  DescribeSize(op, "adj_h", adj_.named[0], 0, "At the bottom, with `adj_w`.");
  DescribeSize(op, "adj_w", adj_.named[1], 0, "On the right.");
  DescribeSize(
      op, "output_shape", output_shape_, 1,
      "The result's spatial sizes, which then decide the pads. An odd pad goes at the start, "
      "except for SAME_UPPER.");
}

std::optional<Integers> WindowArgs::Spellings::Resolve(std::string_view what,
                                                       std::string_view names, size_t count) const {
  const bool listed = list && !list->empty();
  if (!listed && !all) {
    Integers values;
    for (const std::optional<int64_t>& value : named) {
      if (value) values.push_back(*value);
    }
    if (values.empty()) return std::nullopt;
    // Early versions of Caffe2 honoured a partial set and later ones ignored it, so neither is
    // safe.
    Require(values.size() == count, "{} must be given together, and only for 2-D images", names);
    return values;
  }

  Integers values = listed ? *list : Integers(count, *all);
  Require(values.size() == count, "{}s has {} values, but must have {} for this input", what,
          values.size(), count);
  // Caffe2 lets one spelling win without a word, though the net's author may have meant the other.
  Require(!all || values == Integers(count, *all), "{0} and {0}s disagree; give only one of them",
          what);
  for (size_t i = 0; i < named.size(); ++i) {
    Require(!named[i] || (i < count && named[i] == values[i]),
            "{}{} disagrees with {}; give only one spelling", what, listed ? "s" : "", names);
  }
  return values;
}

Shape WindowArgs::Spatial(const InputSpec& image) const {
  const int rank = image.shape.rank();
  Require(rank >= 3 && rank <= 5,
          "{} must have 3 to 5 dimensions: batch, channels and 1 to 3 spatial ones ({})", image,
          order_.order);
  return order_.channels_last() ? image.shape.Before(rank - 1).From(1) : image.shape.From(2);
}

int64_t WindowArgs::Channels(const InputSpec& image) const { return order_.View(image).channels; }

std::optional<Shape> WindowArgs::KernelSizes(int rank) const {
  const std::optional<Integers> sizes = kernel_.Resolve("kernel", "kernel_h and kernel_w", rank);
  return sizes ? std::optional(Shape(*sizes)) : std::nullopt;
}

Shape WindowArgs::KernelOf(const InputSpec& x, const InputSpec& w) const {
  const int rank = Spatial(x).rank();
  const Shape kernel = Spatial(w);
  Require(kernel.rank() == rank, "X {} and W {} must have the same number of axes", x, w);
  const Shape stated = KernelSizes(rank).value_or(kernel);
  Require(stated == kernel, "the arguments give a kernel of {}, but W is {}", stated, w);
  return kernel;
}

bool WindowArgs::rounds_up() const { return legacy_pad_ == kCaffePooling; }

Integers WindowArgs::Pads(size_t rank) const {
  return pad_.Resolve("pad", "pad_t, pad_l, pad_b and pad_r", 2 * rank)
      .value_or(Integers(2 * rank));
}

std::vector<Extent> WindowArgs::ExtentsOf(const Shape& spatial, const Shape& kernel) const {
  const size_t rank = spatial.rank();
  const Integers ones(rank, 1);
  const Integers strides = stride_.Resolve("stride", "stride_h and stride_w", rank).value_or(ones);
  const Integers dilations =
      dilation_.Resolve("dilation", "dilation_h and dilation_w", rank).value_or(ones);
  const Integers pads = Pads(rank);
  Require((legacy_pad_ != kValid && legacy_pad_ != kSame) || pads == Integers(2 * rank),
          "legacy_pad={} computes the padding, so the pads must be 0 or absent", legacy_pad_);
  Require(auto_pad_ == "NOTSET" || (legacy_pad_ == kExplicit && pads == Integers(2 * rank)),
          "auto_pad computes the padding, so the pads and legacy_pad must be 0 or absent");

  std::vector<Extent> extents;
  for (int i = 0; i < spatial.rank(); ++i) {
    Require(kernel[i] >= 1 && kernel[i] <= std::max(kMaxGeometry, spatial[i]),
            "the kernel is {}, but its sizes must be 1 to {}", kernel, kMaxGeometry);
    Require(dilations[i] == 1 || kernel[i] <= kMaxGeometry,
            "the kernel is {}, but with a dilation its sizes must be at most {}", kernel,
            kMaxGeometry);
    extents.push_back(
        {spatial[i], spatial[i], kernel[i], strides[i], dilations[i], pads[i], pads[rank + i]});
  }
  return extents;
}

bool WindowArgs::pads_to_same() const { return legacy_pad_ == kSame || auto_pad_ != "NOTSET"; }

void WindowArgs::SplitPadding(Extent& extent, int64_t total) const {
  const bool more_at_end = legacy_pad_ == kSame || auto_pad_ == "SAME_UPPER";
  extent.pad_begin = more_at_end ? total / 2 : total - total / 2;
  extent.pad_end = total - extent.pad_begin;
}

void WindowArgs::SetOutputSize(Extent& e, const InputSpec& image) const {
  if (pads_to_same()) {
    e.out = CeilDiv(e.in, e.stride);
    return SplitPadding(e, std::max<int64_t>(0, e.reach() - e.in));
  }
  const bool caffe = legacy_pad_ == kCaffePooling;
  if (caffe) e.pad_end = e.pad_begin;
  const int64_t slack = e.in + e.pad_begin + e.pad_end - e.span();
  // Rounding up lets the one window of a small image hang over its end.
  Require(slack >= 0 || ((caffe || ceil_mode_) && slack > -e.stride),
          "the kernel spans {} elements, but {} has only {} with its padding", e.span(), image,
          slack + e.span());
  if (!caffe && !ceil_mode_) {
    e.out = slack / e.stride + 1;
    return;
  }
  e.out = CeilDiv(slack, e.stride) + 1;
  // Caffe2 keeps a window that starts after an image without padding, and reads past the image.
  if ((e.out - 1) * e.stride >= e.in + e.pad_begin) --e.out;
  // Caffe2 counts what hangs over as padding, and ceil_mode does not.
  if (caffe) e.pad_end = std::max<int64_t>(0, e.reach() - e.in - e.pad_begin);
}

Window WindowArgs::Slide(const InputSpec& image, const Shape& kernel) const {
  Window window = {.channels_last = channels_last(), .extents = ExtentsOf(Spatial(image), kernel)};
  window.batch = image.shape[0];
  window.channels = Channels(image);
  for (Extent& extent : window.extents) SetOutputSize(extent, image);
  return window;
}

// Caffe2 pads nothing for legacy_pad's VALID and SAME here.
Window WindowArgs::SlideBack(const InputSpec& result, const Shape& kernel, int64_t channels) const {
  Require(legacy_pad_ != kCaffePooling, "legacy_pad=3 is only for pooling");
  std::vector<Extent> extents = ExtentsOf(Spatial(result), kernel);
  const Integers adjs =
      adj_.Resolve("adj", "adj_h and adj_w", extents.size()).value_or(Integers(extents.size()));
  Require(output_shape_.empty() || output_shape_.size() == extents.size(),
          "output_shape has {} values, but must have {} for this input", output_shape_.size(),
          extents.size());
  for (size_t i = 0; i < extents.size(); ++i) {
    Extent& e = extents[i];
    const int64_t scaled = Shape{e.out, e.stride}.elements();
    const int64_t most_adj = std::max(e.stride, e.dilation - 1);
    Require(adjs[i] <= most_adj, "adj is {}, but must be at most {} with this stride", adjs[i],
            most_adj);
    if (output_shape_.empty() && auto_pad_ == "NOTSET") {
      e.in = e.reach() + adjs[i] - e.pad_begin - e.pad_end;
    } else {
      e.in = output_shape_.empty() ? scaled : output_shape_[i];
      Require(e.in <= e.reach() + most_adj, "output_shape has {}, but {} gives at most {}", e.in,
              result, e.reach() + most_adj);
      SplitPadding(e, std::max<int64_t>(0, e.reach() + adjs[i] - e.in));
    }
    Require(e.out > 0 && e.in > 0, "{} is too small: with these pads the result would be empty",
            result);
    // Or else one more window would fit.
    e.pad_end = std::min(e.pad_end, e.reach() + e.stride - 1 - e.in - e.pad_begin);
  }
  return {channels_last(), result.shape[0], channels, extents};
}

}  // namespace doppio::ops

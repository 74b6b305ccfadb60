#include "doppio/operators/common/window.h"

#include "doppio/runtime/cpu/threads.h"

namespace doppio::ops {
namespace {

using internal::CeilDiv;

// Keeps every product of two of them, and every lane's index, from overflowing.
constexpr int64_t kMaxGeometry = 1 << 24;

enum LegacyPad : int64_t { kExplicit, kValid, kSame, kCaffePooling };

// Sets `out`, and the pads that follow from it.
void Place(Extent& e, int64_t legacy_pad, const InputSpec& image) {
  const int64_t span = (e.kernel - 1) * e.dilation + 1;
  if (legacy_pad == kSame) {
    e.out = CeilDiv(e.in, e.stride);
    const int64_t pads = std::max<int64_t>(0, (e.out - 1) * e.stride + span - e.in);
    e.pad_begin = pads / 2;
    e.pad_end = pads - e.pad_begin;
    return;
  }
  if (legacy_pad == kCaffePooling) e.pad_end = e.pad_begin;
  const int64_t slack = e.in + e.pad_begin + e.pad_end - span;
  // Rounding up lets the one window of a small image hang over its end.
  Require(slack >= 0 || (legacy_pad == kCaffePooling && slack > -e.stride),
          "the kernel spans {} elements, but {} has only {} with its padding", span, image,
          slack + span);
  if (legacy_pad != kCaffePooling) {
    e.out = slack / e.stride + 1;
    return;
  }
  e.out = CeilDiv(slack, e.stride) + 1;
  if (e.pad_begin > 0 && (e.out - 1) * e.stride >= e.in + e.pad_begin) --e.out;
  e.pad_end = std::max<int64_t>(0, (e.out - 1) * e.stride + span - e.in - e.pad_begin);
}

}  // namespace

Shape Window::Dims(int64_t Extent::*field) const {
  Shape dims;
  for (const Extent& extent : extents) dims = dims.Append({extent.*field});
  return dims;
}

int64_t Window::Product(int64_t Extent::*field) const { return Dims(field).elements(); }

Shape Window::OutputShape(int64_t output_channels) const {
  const Shape spatial = Dims(&Extent::out);
  return channels_last ? Shape{batch}.Append(spatial).Append({output_channels})
                       : Shape{batch, output_channels}.Append(spatial);
}

void WindowArgs::Describe(Schema& op) {
  const auto arg = [&](std::string_view name, auto& field, int64_t min, std::string_view doc) {
    op.Arg(name, field, doc).Between(min, kMaxGeometry);
  };
  // Global pooling may come with a kernel of 0.
  arg("kernel", kernel_.all, 0, "The window's size along every spatial axis.");
  arg("kernels", kernel_.list, 0, "The same, per axis.");
  arg("kernel_h", kernel_.named[0], 0, "Its height, with `kernel_w`.");
  arg("kernel_w", kernel_.named[1], 0, "Its width.");
  arg("stride", stride_.all, 1, "The step between windows; 1 if absent.");
  arg("strides", stride_.list, 1, "The same, per axis.");
  arg("stride_h", stride_.named[0], 1, "The step down, with `stride_w`.");
  arg("stride_w", stride_.named[1], 1, "The step across.");
  arg("dilation", dilation_.all, 1, "The step within a window; 1 if absent. Pooling takes only 1.");
  arg("dilations", dilation_.list, 1, "The same, per axis.");
  arg("dilation_h", dilation_.named[0], 1, "The step down, with `dilation_w`.");
  arg("dilation_w", dilation_.named[1], 1, "The step across.");
  arg("pad", pad_.all, 0, "Padding on every side; 0 if absent.");
  arg("pads", pad_.list, 0, "The leading pad of each axis, then the trailing ones.");
  arg("pad_t", pad_.named[0], 0, "At the top, with the next three.");
  arg("pad_l", pad_.named[1], 0, "On the left.");
  arg("pad_b", pad_.named[2], 0, "At the bottom.");
  arg("pad_r", pad_.named[3], 0, "On the right.");
  op.Arg("legacy_pad", legacy_pad_,
         "0: as given. 1 (VALID): none. 2 (SAME): for ceil(size / stride) outputs. 3: as given, "
         "with the output size rounded up as in Caffe.")
      .Between(kExplicit, kCaffePooling);
  order_.Describe(op);
}

std::optional<Integers> WindowArgs::Spellings::Resolve(std::string_view what,
                                                       std::string_view names, size_t count) const {
  if (list && !list->empty()) {
    Require(list->size() == count, "{}s has {} values, but the input calls for {}", what,
            list->size(), count);
    return list;
  }
  if (all) return Integers(count, *all);
  Integers values;
  for (const std::optional<int64_t>& value : named) {
    if (value) values.push_back(*value);
  }
  if (values.empty()) return std::nullopt;
  // Early versions of Caffe2 honoured a partial set and later ones ignored it, so neither is safe.
  Require(values.size() == count, "{} go together, and are for 2-D images", names);
  return values;
}

Shape WindowArgs::Spatial(const InputSpec& image) const {
  const int rank = image.shape.rank();
  Require(rank >= 3 && rank <= 5, "{} is not {} with 1 to 3 spatial axes", image, order_.order);
  return order_.channels_last() ? image.shape.Before(rank - 1).From(1) : image.shape.From(2);
}

int64_t WindowArgs::Channels(const InputSpec& image) const {
  return ChannelView::Of(image.shape, order_).channels;
}

std::optional<Shape> WindowArgs::KernelSizes(int rank) const {
  const std::optional<Integers> sizes = kernel_.Resolve("kernel", "kernel_h and kernel_w", rank);
  return sizes ? std::optional(Shape(*sizes)) : std::nullopt;
}

bool WindowArgs::rounds_up() const { return legacy_pad_ == kCaffePooling; }

Window WindowArgs::Slide(const InputSpec& image, const Shape& kernel) const {
  const Shape spatial = Spatial(image);
  const size_t rank = spatial.rank();
  const Integers ones(rank, 1);
  const Integers strides = stride_.Resolve("stride", "stride_h and stride_w", rank).value_or(ones);
  const Integers dilations =
      dilation_.Resolve("dilation", "dilation_h and dilation_w", rank).value_or(ones);
  const Integers pads =
      pad_.Resolve("pad", "pad_t, pad_l, pad_b and pad_r", 2 * rank).value_or(Integers(2 * rank));
  Require((legacy_pad_ != kValid && legacy_pad_ != kSame) || pads == Integers(2 * rank),
          "legacy_pad={} decides the padding, so it cannot be given too", legacy_pad_);

  Window window = {order_.channels_last(), image.shape[0], Channels(image)};
  for (int i = 0; i < spatial.rank(); ++i) {
    Require(kernel[i] >= 1 && kernel[i] <= std::max(kMaxGeometry, spatial[i]),
            "the kernel is {}, but its sizes must be 1 to {}", kernel, kMaxGeometry);
    Require(dilations[i] == 1 || kernel[i] <= kMaxGeometry, "the kernel {} is too large", kernel);
    Extent extent = {spatial[i], 0, kernel[i], strides[i], dilations[i], pads[i], pads[rank + i]};
    Place(extent, legacy_pad_, image);
    window.extents.push_back(extent);
  }
  return window;
}

}  // namespace doppio::ops

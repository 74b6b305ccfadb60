#include "doppio/workspace/input/image.h"

namespace doppio::internal {
namespace {

// From 1 to 8. Data that makes no sense counts as 1, which is upright.
uint32_t ExifOrientation(std::string_view exif) {
  const bool big_endian = exif.starts_with("MM");
  const auto number = [&](size_t offset, size_t bytes) {
    uint32_t value = 0;
    for (size_t i = 0; i < bytes && offset + bytes <= exif.size(); ++i)
      value = value << 8 | static_cast<uint8_t>(exif[offset + (big_endian ? i : bytes - 1 - i)]);
    return value;
  };
  constexpr uint32_t kOrientationTag = 0x112;
  constexpr size_t kEntryBytes = 12;
  const size_t directory = number(4, 4);
  for (size_t i = 0; i < number(directory, 2); ++i) {
    const size_t entry = directory + 2 + i * kEntryBytes;
    const uint32_t value = number(entry + 8, 2);
    if (number(entry, 2) == kOrientationTag && value >= 1 && value <= 8) return value;
  }
  return 1;
}

}  // namespace

Image::Image(int64_t height, int64_t width, int64_t channels) {
  Require(height > 0 && width > 0 && height <= kMaxPixels / width,
          "the image is {} wide and {} high, but must have 1 to {} pixels", width, height,
          kMaxPixels);
  Require(channels == 1 || channels == 3, "the image has {} channels, but must have 1 or 3",
          channels);
  pixels_.Resize({DType::kUInt8, {height, width, channels}});
}

Image WithChannels(Image image, int64_t channels) {
  if (image.channels() == channels) return image;
  Image result(image.height(), image.width(), channels);
  const uint8_t* from = image.row(0);
  uint8_t* to = result.row(0);
  const int64_t pixels = image.height() * image.width();
  if (channels == 3) {
    for (int64_t i = 0; i < pixels; ++i) std::fill_n(to + 3 * i, 3, from[i]);
    return result;
  }
  for (int64_t i = 0; i < pixels; ++i) {
    float grey = 0;
    for (int c = 0; c < 3; ++c) grey += kLumaWeights[c] * static_cast<float>(from[3 * i + c]);
    to[i] = static_cast<uint8_t>(RoundPixel(grey));
  }
  return result;
}

Image DecodeImage(std::string_view file, int64_t channels) {
  if (file.starts_with("\xff\xd8")) return WithChannels(DecodeJpeg(file, channels == 1), channels);
  if (file.starts_with("\x89PNG")) return WithChannels(DecodePng(file), channels);
  throw UndecodableImage("the image is neither a JPEG nor a PNG");
}

Image Upright(Image image, std::string_view exif) {
  const uint32_t orientation = ExifOrientation(exif);
  if (orientation == 1) return image;
  // What each does to the stored rows and columns.
  const bool transposed = orientation >= 5;
  const bool from_right = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool from_bottom =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const int64_t height = image.height();
  const int64_t width = image.width();
  const int64_t channels = image.channels();
  Image result(transposed ? width : height, transposed ? height : width, channels);
  for (int64_t y = 0; y < height; ++y) {
    const uint8_t* from = image.row(from_bottom ? height - 1 - y : y);
    for (int64_t x = 0; x < width; ++x) {
      uint8_t* to = transposed ? result.row(x) + y * channels : result.row(y) + x * channels;
      std::copy_n(from + (from_right ? width - 1 - x : x) * channels, channels, to);
    }
  }
  return result;
}

}  // namespace doppio::internal

// Internal: images of 8-bit pixels, and the decoders of their files.
#pragma once

#include <string_view>

#include "doppio/runtime/tensor/tensor.h"

namespace doppio::internal {

// A uint8 tensor of [height, width, channels]. A pixel is grey, or blue, green and red: the order
// of OpenCV, and so of all that was trained with Caffe2.
class Image {
 public:
  static constexpr int64_t kMaxPixels = int64_t{1} << 27;

  // The pixels are unspecified. Throws for no pixels or too many, before it allocates.
  Image(int64_t height, int64_t width, int64_t channels);

  int64_t height() const { return pixels_.shape()[0]; }
  int64_t width() const { return pixels_.shape()[1]; }
  int64_t channels() const { return pixels_.shape()[2]; }

  std::span<uint8_t> bytes() { return pixels_.values<uint8_t>(); }
  uint8_t* row(int64_t y) {
    return static_cast<uint8_t*>(pixels_.data()) + y * width() * channels();
  }
  const uint8_t* row(int64_t y) const { return const_cast<Image&>(*this).row(y); }

 private:
  Tensor pixels_;
};

// The weights of blue, green and red in grey.
constexpr std::array<float, 3> kLumaWeights = {0.114F, 0.587F, 0.299F};

// To the nearest integer, for a value below 2^22. std::nearbyint would be a call.
constexpr float RoundPixel(float value) { return value + 0x1p23F - 0x1p23F; }

// With 1 or 3 channels.
Image WithChannels(Image image, int64_t channels);

// The file is damaged, or of a format that cannot be decoded.
class UndecodableImage : public Error {
 public:
  using Error::Error;
};

// The content of a JPEG or a PNG file. Alpha is dropped, and of 16 bits the upper 8 are kept.
Image DecodeImage(std::string_view file, int64_t channels);

// Its parts, which may give either number of channels.
Image DecodeJpeg(std::string_view file, bool prefer_grey);
Image DecodePng(std::string_view file);

// Turns a photograph upright, if the EXIF data, from its TIFF header on, says that it is not.
Image Upright(Image image, std::string_view exif);

}  // namespace doppio::internal

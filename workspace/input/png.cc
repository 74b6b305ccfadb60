#include "doppio/workspace/input/image.h"

#ifdef DOPPIO_HAS_PNG

#include <png.h>

#include <cstdio>
#include <functional>

namespace doppio::internal {
namespace {

class PngDecoder {
 public:
  explicit PngDecoder(std::string_view file)
      : unread_(file),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, OnError, OnWarning)),
        info_(png_create_info_struct(png_)) {}
  PngDecoder(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }

  Image Decode() {
    Require(info_ != nullptr, "libpng cannot start");
    Guarded([&] {
      png_set_read_fn(png_, this, OnRead);
      // Text and colour profiles are compressed, and could be of any size.
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
      png_read_info(png_, info_);
    });
    const bool color = (png_get_color_type(png_, info_) & PNG_COLOR_MASK_COLOR) != 0;
    Image image(png_get_image_height(png_, info_), png_get_image_width(png_, info_), color ? 3 : 1);
    Guarded([&] {
      png_set_expand(png_);
      png_set_strip_16(png_);
      png_set_strip_alpha(png_);
      png_set_bgr(png_);
      const int passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
      if (png_get_rowbytes(png_, info_) != static_cast<size_t>(image.width() * image.channels()))
        png_error(png_, "its rows have an unexpected size");
      for (int pass = 0; pass < passes; ++pass) {
        for (int64_t y = 0; y < image.height(); ++y) png_read_row(png_, image.row(y), nullptr);
      }
    });
    return image;
  }

 private:
  // The library leaves `calls` by a longjmp, so nothing in it may have a destructor.
  void Guarded(const std::function<void()>& calls) {
    if (setjmp(png_jmpbuf(png_)) != 0)
      throw UndecodableImage(fmt::format("the PNG cannot be decoded: {}", message_.data()));
    calls();
  }

  static void OnRead(png_structp png, png_bytep bytes, size_t count) {
    std::string_view& unread = static_cast<PngDecoder*>(png_get_io_ptr(png))->unread_;
    if (count > unread.size()) png_error(png, "it is cut short");
    unread.remove_prefix(unread.copy(reinterpret_cast<char*>(bytes), count));
  }

  static void OnError(png_structp png, png_const_charp message) {
    auto& kept = static_cast<PngDecoder*>(png_get_error_ptr(png))->message_;
    std::snprintf(kept.data(), kept.size(), "%s", message);
    png_longjmp(png, 1);
  }

  static void OnWarning(png_structp, png_const_charp) {}

  std::array<char, 200> message_ = {};
  std::string_view unread_;
  png_structp png_;
  png_infop info_;
};

}  // namespace

Image DecodePng(std::string_view file) { return PngDecoder(file).Decode(); }

}  // namespace doppio::internal

#else

doppio::internal::Image doppio::internal::DecodePng(std::string_view) {
  Fail("this doppio was built without PNG; install libpng-dev and build it again");
}

#endif

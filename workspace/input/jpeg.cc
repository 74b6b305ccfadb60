#include "doppio/workspace/input/image.h"

#ifdef DOPPIO_HAS_JPEG

#include <csetjmp>
#include <cstdio>
#include <functional>

// These need <cstdio> first, and the second needs the first.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

namespace doppio::internal {
namespace {

class JpegDecoder {
 public:
  JpegDecoder() {
    info_.err = jpeg_std_error(&errors_);
    info_.client_data = this;
    errors_.error_exit = OnError;
    errors_.emit_message = OnMessage;
    progress_.progress_monitor = OnProgress;
  }
  JpegDecoder(const JpegDecoder&) = delete;
  ~JpegDecoder() { jpeg_destroy_decompress(&info_); }

  Image Decode(std::string_view file, bool prefer_grey) {
    Guarded([&] {
      jpeg_create_decompress(&info_);
      info_.progress = &progress_;
      jpeg_mem_src(&info_, reinterpret_cast<const unsigned char*>(file.data()), file.size());
      jpeg_save_markers(&info_, kExifMarker, 0xffff);
      jpeg_read_header(&info_, TRUE);
      notices_missing_data_ = jpeg_has_multiple_scans(&info_) == FALSE && info_.arith_code == FALSE;
    });
    const bool cmyk = info_.num_components == 4;
    const bool grey = prefer_grey && !cmyk;
    info_.out_color_space = cmyk ? JCS_CMYK : grey ? JCS_GRAYSCALE : JCS_EXT_BGR;
    Image image(info_.image_height, info_.image_width, grey ? 1 : 3);
    std::vector<uint8_t> inks(cmyk ? 4 * image.width() : 0);
    Guarded([&] {
      jpeg_start_decompress(&info_);
      for (int64_t y = 0; y < image.height(); ++y) {
        JSAMPROW row = cmyk ? inks.data() : image.row(y);
        jpeg_read_scanlines(&info_, &row, 1);
        if (cmyk) CmykToBgr(inks, image.row(y));
      }
    });
    return Upright(std::move(image), Exif());
  }

 private:
  static constexpr int kExifMarker = JPEG_APP0 + 1;

  // Files have the inks inverted, as Photoshop writes them: 255 is none.
  static void CmykToBgr(std::span<const uint8_t> inks, uint8_t* pixels) {
    for (size_t x = 0; x < inks.size() / 4; ++x) {
      for (size_t c = 0; c < 3; ++c)
        pixels[3 * x + c] = (inks[4 * x + 2 - c] * inks[4 * x + 3] + 127) / 255;
    }
  }

  std::string_view Exif() const {
    constexpr std::string_view kStart("Exif\0\0", 6);
    for (auto* marker = info_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (data.starts_with(kStart)) return data.substr(kStart.size());
    }
    return {};
  }

  // The library leaves `calls` by a longjmp, so nothing in it may have a destructor.
  void Guarded(const std::function<void()>& calls) {
    if (setjmp(escape_) != 0)
      throw UndecodableImage(fmt::format("the JPEG cannot be decoded: {}", message_.data()));
    calls();
  }

  static JpegDecoder& Of(j_common_ptr info) {
    return *static_cast<JpegDecoder*>(info->client_data);
  }

  [[noreturn]] static void OnError(j_common_ptr info) {
    info->err->format_message(info, Of(info).message_.data());
    std::longjmp(Of(info).escape_, 1);
  }

  // After most warnings the library would make pixels up. Cameras and editors cause the others.
  static void OnMessage(j_common_ptr info, int level) {
    const int code = info->err->msg_code;
    const bool harmless = level >= 0 || code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR ||
                          code == JWRN_ADOBE_XFORM || code == JWRN_NOT_SEQUENTIAL ||
                          (code == JWRN_JPEG_EOF && Of(info).notices_missing_data_);
    if (!harmless) OnError(info);
  }

  // Each scan of a progressive file goes over the whole image, and may be a few bytes long.
  static void OnProgress(j_common_ptr info) {
    constexpr int kMaxScans = 100;
    JpegDecoder& self = Of(info);
    if (self.info_.input_scan_number <= kMaxScans) return;
    std::snprintf(self.message_.data(), self.message_.size(), "it has over %d scans", kMaxScans);
    std::longjmp(self.escape_, 1);
  }

  jpeg_decompress_struct info_ = {};
  jpeg_error_mgr errors_ = {};
  jpeg_progress_mgr progress_ = {};
  std::jmp_buf escape_;
  std::array<char, JMSG_LENGTH_MAX> message_ = {};
  // If so, the file need not have its end mark.
  bool notices_missing_data_ = false;
};

}  // namespace

Image DecodeJpeg(std::string_view file, bool prefer_grey) {
  return JpegDecoder().Decode(file, prefer_grey);
}

}  // namespace doppio::internal

#else

doppio::internal::Image doppio::internal::DecodeJpeg(std::string_view, bool) {
  Fail("this doppio was built without JPEG; install libjpeg-dev and build it again");
}

#endif

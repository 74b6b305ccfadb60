#include "doppio/operators/image/stylizer.h"

#include <cstring>
#include <random>

#include "doppio/operators/image/clamped_to_byte.h"
#include "doppio/runtime/cpu/threads.h"

namespace doppio::ops {
namespace {

// From 3 planes that are `area` apart.
void PackPixels(const float* from, int64_t area, const float* mean, int64_t count, uint8_t* to) {
  static_assert(std::endian::native == std::endian::little);
  const float blue = mean[0];
  const float green = mean[1];
  const float red = mean[2];
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    const uint32_t pixel = ClampedToByte(from[i] + blue) |
                           ClampedToByte(from[area + i] + green) << 8 |
                           ClampedToByte(from[2 * area + i] + red) << 16 | 0xFF000000;
    std::memcpy(to + 4 * i, &pixel, sizeof(pixel));
  }
}

}  // namespace

Tensor StylizerNoise::Draw() const {
  Tensor draw(DType::kFloat32, {size});
  std::mt19937 bits;
  std::normal_distribution<float> normal;
  for (float& value : draw.values<float>()) value = deviation * normal(bits);
  return draw;
}

Tensor StylizerNoise::PeriodOf(const Tensor& value) const {
  Require(value.dtype() == DType::kFloat32 && value.shape().elements() >= size,
          "'{}' is {}, but must be at least {} of float32", kBlob, value.spec(), size);
  return internal::Borrowed({DType::kFloat32, {size}}, value.data(), value.device());
}

void StylizerPreprocess::Describe(Schema& op) {
  op.Input("X", TypeList<uint8_t>(), "[N, H, W, 4].");
  op.Input("mean", kFloat32, "One for each of the first 3 channels.");
  op.Input("noise", kFloat32, "It repeats along each image's pixels and their 3 channels.");
  op.Output("Y", "[N, 3, H, W], of float32.");
}

Shape StylizerPreprocess::ResultShape(const TensorSpec& x, const TensorSpec& mean) {
  Require(x.dtype == DType::kUInt8 && x.shape.rank() == 4 && x.shape[3] == 4,
          "X is {}, but must be uint8 with 4 dimensions, and 4 channels along the last", x);
  Require(mean.dtype == DType::kFloat32 && mean.shape.elements() == 3,
          "the mean is {}, but must be 3 of float32", mean);
  return {x.shape[0], 3, x.shape[1], x.shape[2]};
}

StylizerPreprocess::Params StylizerPreprocess::Infer(Specs& io) {
  const auto [x, mean, noise] = io.inputs<3>();
  Require(noise.shape.elements() > 0, "the noise {} is empty", noise);
  const Shape planes = ResultShape(x, mean);
  io.SetOutput(0, DType::kFloat32, planes);
  return {planes, noise.shape.elements()};
}

Kernel StylizerPreprocess::Cpu(const Params& params, const CpuDevice&) {
  const auto run = [shape = params.planes, noise_size = params.noise_size](const Buffers& io) {
    const int64_t height = shape[2];
    const int64_t width = shape[3];
    const float* mean = io.in<float>(1);
    const float* noise = io.in<float>(2);
    ParallelForDynamic(shape[0] * height, 3 * width, [&](Share share) {
      for (int64_t row = share.begin; row < share.end; ++row) {
        const uint8_t* from = io.in<uint8_t>(0) + 4 * row * width;
        float* to = io.out<float>(0) + (row / height * 2 * height + row) * width;
        int64_t phase = row % height * width * 3 % noise_size;
        for (int64_t i = 0; i < width; ++i) {
          for (int channel = 0; channel < 3; ++channel) {
            to[channel * height * width + i] =
                static_cast<float>(from[4 * i + channel]) - mean[channel] + noise[phase];
            if (++phase == noise_size) phase = 0;
          }
        }
      }
    });
  };
  return {"rows", run};
}

void StylizerDeprocess::Describe(Schema& op) {
  op.Input("X", kFloat32, "[N, 3, H, W].");
  op.Input("mean", kFloat32, "One for each channel.");
  op.Output("Y", "[N, H, W, 4], of uint8. Values outside 0 to 255 are clamped, and NaN gives 0.");
}

Shape StylizerDeprocess::Infer(Specs& io) {
  const auto [x, mean] = io.inputs<2>();
  Require(x.shape.rank() == 4 && x.shape[1] == 3, "X {} must have 4 dimensions, and 3 channels", x);
  RequireElements(mean, 3, "channels");
  io.SetOutput(0, DType::kUInt8, {x.shape[0], x.shape[2], x.shape[3], 4});
  return x.shape;
}

Kernel StylizerDeprocess::Cpu(const Shape& planes, const CpuDevice&) {
  const auto run = [planes](const Buffers& io) {
    const int64_t height = planes[2];
    const int64_t width = planes[3];
    ParallelForDynamic(planes[0] * height, 3 * width, [&](Share share) {
      for (int64_t row = share.begin; row < share.end; ++row) {
        const float* from = io.in<float>(0) + (row / height * 2 * height + row) * width;
        PackPixels(from, height * width, io.in<float>(1), width,
                   io.out<uint8_t>(0) + 4 * row * width);
      }
    });
  };
  return {"rows", run};
}

}  // namespace doppio::ops

// The kernels that only optimised nets use, against the plain operators, on every SIMD target.
#include "doppio/tests/support/conv_layer.h"
#include "doppio/tests/support/optimized.h"

namespace doppio::test {
namespace {

void CheckPacked(const std::vector<std::string>& lines, const std::map<std::string, Shape>& weights,
                 const Shape& x, const std::string& type) {
  if (testing::Test::HasFailure()) return;
  SCOPED_TRACE(lines[0] + lines.back());
  int threads = 0;
  ForEachSimdTarget([&] {
    const Optimized optimized = CheckOptimized(Net(lines), weights, {x}, {"y"},
                                               ops::StandardPasses(), 1 + (threads++ + x[0]) % 3);
    EXPECT_NE(optimized.types.find(type), std::string::npos) << optimized.types;
  });
}

void CheckLayer(const Layer& layer, bool with_epilogue) {
  std::vector<std::string> lines = {"Conv x,w,b -> y" + layer.Args()};
  if (with_epilogue)
    lines.insert(lines.end(), {"Conv x,w2 -> z" + layer.Args(), "Sum y,z -> y", "Relu y -> y"});
  CheckPacked(lines, {{"w", layer.W()}, {"w2", layer.W()}, {"b", {layer.groups * layer.filters}}},
              layer.X(), "PackedConv");
}

Windows DrawPlanar(Random& random, int64_t longest) {
  while (true) {
    if (Windows windows = Windows::Draw(random, longest, 2); windows.in.size() == 2) return windows;
  }
}

TEST(Packed, RandomConvolutions) {
  Random random;
  for (int round = 0; round < 60; ++round) {
    CheckLayer({DrawPlanar(random, 20), random.Between(1, 3), random.Between(1, 2),
                random.Between(1, 20), random.Between(8, 70)},
               random.Coin());
  }
}

TEST(Packed, DeepProductsAndManyRows) {
  for (const bool with_epilogue : {false, true}) {
    CheckLayer({{false, {3, 37}, {1, 1}}, 1, 1, 530, 67}, with_epilogue);
    CheckLayer({{false, {7, 5}, {3, 3}, {2, 2}, {1, 1}, {1, 1}}, 1, 1, 101, 32}, with_epilogue);
    CheckLayer({{false, {13, 13}, {7, 7}}, 1, 2, 9, 16}, with_epilogue);
    CheckLayer({{true, {19, 18}, {3, 3}}, 2, 2, 35, 40}, with_epilogue);  // Winograd.
    CheckLayer({{true, {23, 24}, {7, 7}, {2, 2}, {3, 3}, {2, 2}}, 2, 1, 31, 32}, with_epilogue);
  }
  CheckLayer({{false, {200, 300}, {2, 2}, {9, 9}, {1, 1}, {0, 0}}, 5, 1, 3, 8}, true);  // In parts.
}

TEST(Packed, FewFilters) {
  Random random;
  for (int round = 0; round < 40; ++round) {
    const Windows windows = {round % 3 == 0,
                             {random.Between(5, 7), random.Between(15, round % 8 == 1 ? 230 : 60)},
                             {random.Between(1, 3), 3},
                             {random.Between(1, 2), random.Between(1, 2)},
                             {0, round % 2},
                             {round % 2, round % 2}};
    const Layer layer = {windows, random.Between(1, 2), 1, random.Between(1, 10),
                         random.Between(1, round % 4 < 2 ? 8 : 48)};
    layer.Check(random);
    CheckLayer(layer, random.Coin());
  }
  for (const bool last : {false, true}) {
    Layer{{last, {3, 33}, {3, 3}, {1, 1}, {1, 1}, {1, 1}}, 2, 19, 4, 4}.Check(random);
    Layer{{last, {4, 40}, {2, 6}, {2, 2}}, 1, 2, 3, 5}.Check(random);  // Its phases slide.
    Layer{{last, {1100}, {3}}, 1, 1, 2, 3}.Check(random);
    CheckLayer({{last, {3, 33}, {3, 3}}, 1, 3, 5, 24}, true);
  }
}

// Most of these widths have their epilogue applied in registers.
TEST(Packed, TheEpilogueOfANarrowLayer) {
  for (const int64_t filters : {4, 8, 12, 15, 16, 24, 31, 40, 48}) {
    const Shape w = {filters, 8, 3, 3};
    CheckPacked({"Conv x,w -> y pad=1", "AffineChannel y,scale,b -> y", "Conv x,w2,b -> z pad=1",
                 "Sum y,z -> y", "Clip y -> y min=-1.0 max=2.0"},
                {{"w", w}, {"w2", w}, {"scale", {filters}}, {"b", {filters}}}, {1, 8, 3, 29},
                "PackedConv PackedConv ToChannelsFirst");
  }
  CheckPacked({"Conv x,w1 -> a", "Conv x,w2 -> b pad=1", "Concat a,b -> y"},
              {{"w1", {8, 6, 1, 1}}, {"w2", {16, 6, 3, 3}}}, {1, 6, 3, 29},
              "PackedConv ToChannelsFirst");
}

TEST(Packed, Depthwise) {
  Random random;
  for (int round = 0; round < 20; ++round) {
    CheckLayer({DrawPlanar(random, 20), random.Between(1, 2), random.Between(2, 40), 1, 1},
               random.Coin());
  }
  for (const int64_t kernel : {3, 5}) {
    for (const int64_t stride : {1, 2}) {
      CheckLayer(
          {{false, {6, 33}, {kernel, kernel}, {stride, stride}, {1, 2}, {3, 0}}, 2, 19, 1, 1},
          true);
    }
  }
}

TEST(Packed, Bottlenecks) {
  for (const char* window : {"pad=1", "pad=1 stride=2", "stride=4", "pads=[4,0,5,1] dilation=2"}) {
    CheckPacked({"Conv x,w1,b -> y", "Relu y -> y",
                 std::string("Conv y,w2,b -> y group=19 ") + window, "Conv y,w3 -> y"},
                {{"w1", {19, 3, 1, 1}}, {"b", {19}}, {"w2", {19, 1, 3, 3}}, {"w3", {5, 19, 1, 1}}},
                {5, 3, 23, 101}, "PackedBottleneck");
  }
}

TEST(Packed, PartsOfAConcat) {
  CheckPacked({"Conv x,w1 -> a", "Conv x,w2 -> b pad=1", "Relu b -> b",
               "Conv x,w3 -> c pad=1 group=2", "Concat a,b,c -> y"},
              {{"w1", {5, 32, 1, 1}}, {"w2", {47, 32, 3, 3}}, {"w3", {18, 16, 3, 3}}},
              {2, 32, 17, 19}, "PackedConv ToChannelsFirst");
}

TEST(Packed, FullyConnected) {
  for (const int64_t rows : {0, 1, 7, 100}) {
    CheckPacked({"FC x,w,b -> y", "Relu y -> y"}, {{"w", {83, 603}}, {"b", {83}}}, {rows, 3, 201},
                "PackedFC");
    CheckPacked({"FCTransposed x,w -> y axis=-1"}, {{"w", {5, 33}}}, {rows, 2, 5}, "PackedFC");
  }
}

}  // namespace
}  // namespace doppio::test

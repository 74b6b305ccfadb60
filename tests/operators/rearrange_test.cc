#include "doppio/tests/support/operator_case.h"

namespace doppio::test {
namespace {

Array Ints(const Index& values) {
  return {{std::ssize(values)}, {values.begin(), values.end()}, DType::kInt64};
}

// The result takes each element from `source(its index)` in the first input.
void CheckMoved(const std::string& op, const Arrays& inputs, const Shape& y,
                const std::function<Index(Index)>& source) {
  OperatorCase test = {op, inputs, Giving([&](const Arrays& in) {
                         return Tabulate(
                             y, [&](const Index& i) { return in[0][source(i)]; }, in[0].dtype);
                       })};
  for (size_t i = 1; i < inputs.size(); ++i) test.constant_inputs.push_back(i);
  CheckForward(test);
  if (inputs[0].dtype == DType::kFloat32 && y.elements() < 1000) CheckGradient(test);
}

void CheckPermuted(const std::string& op, const Array& x, const Index& axes) {
  Shape y;
  for (const int64_t axis : axes) y = y.Append({x.shape[static_cast<int>(axis)]});
  CheckMoved(op, {x}, y, [&](const Index& i) {
    Index source(i.size());
    for (size_t k = 0; k < i.size(); ++k) source[axes[k]] = i[k];
    return source;
  });
}

TEST(Rearrange, Transposes) {
  Random random;
  const std::array types = {DType::kFloat32, DType::kFloat32, DType::kInt64, DType::kInt8,
                            DType::kInt16};
  for (int trial = 0; trial < 30; ++trial) {
    Shape shape;
    Index axes;
    for (int64_t axis = random.Between(1, 5); axis > 0; --axis) {
      axes.insert(axes.begin() + random.Between(0, shape.rank()), shape.rank());
      shape = shape.Append({random.Between(trial == 0 ? 0 : 1, 5)});
    }
    CheckPermuted("Transpose axes=" + List(axes), random.Values(shape, types[trial % types.size()]),
                  axes);
  }
  CheckPermuted("Transpose", random.Values({131, 259}), {1, 0});
  CheckPermuted("Transpose axes=[2,0,1,3]", random.Values({7, 101, 13, 5}), {2, 0, 1, 3});
  CheckPermuted("Transpose", random.Values({0, 3}), {1, 0});
  CheckPermuted("NCHW2NHWC", random.Values({2, 3, 41, 37}), {0, 2, 3, 1});
  CheckPermuted("NHWC2NCHW", random.Values({2, 5, 19}), {0, 2, 1});
  EXPECT_EQ(Results("Transpose", {Tensor::Of<std::string>({2, 2}, {"a", "b", "c", "d"})})[0],
            Tensor::Of<std::string>({2, 2}, {"a", "c", "b", "d"}));
  EXPECT_TRUE(Rejects("Transpose X -> Y axes=[0,0]", {F32({2, 2})}, {"twice"}));
}

TEST(Rearrange, TransposesOtherElementSizesInTiles) {
  Random random;
  for (const DType dtype : {DType::kInt8, DType::kInt16, DType::kInt64}) {
    CheckPermuted("Transpose", random.Values({67, 131}, dtype), {1, 0});
    CheckPermuted("Transpose axes=[0,2,1]", random.Values({2, 3, 1517}, dtype), {0, 2, 1});
    CheckPermuted("Transpose axes=[0,2,1]", random.Values({2, 2081, 2}, dtype), {0, 2, 1});
    CheckPermuted("Transpose axes=[2,1,0]", random.Values({9, 3, 11}, dtype), {2, 1, 0});
    CheckPermuted("Transpose axes=[2,1,0]", random.Values({9, 0, 11}, dtype), {2, 1, 0});
  }
}

TEST(Rearrange, ChannelShuffle) {
  Random random;
  for (const int axis : {1, 3}) {
    const Shape shape = Shape{2, 3, 5, 3}.With(axis, 12);
    CheckMoved(axis == 1 ? "ChannelShuffle group=3" : "ChannelShuffle group=3 order=NHWC",
               {random.Values(shape)}, shape, [&](Index i) {
                 i[axis] = i[axis] % 3 * 4 + i[axis] / 3;
                 return i;
               });
  }
}

TEST(Rearrange, SliceExpandAndTile) {
  Random random;
  const Array x = random.Values({4, 5, 21});
  const auto shifted = [](const Index& i) { return Index{i[0] + 1, i[1], i[2] + 2}; };
  CheckMoved("Slice starts=[1,0,2] ends=[3,-1,-2]", {x}, {2, 5, 18}, shifted);
  CheckMoved("Slice", {x, Ints({1, 0, -20}), Ints({99, 1, 3})}, {3, 1, 1}, shifted);
  CheckMoved("Slice starts=[2] ends=[2]", {x}, {0, 5, 21}, shifted);
  EXPECT_TRUE(Rejects("Slice X -> Y starts=[2] ends=[1]", {F32({3})}, {"2 to 1", "'X'"}));

  const auto same = [](const Index& i) { return i; };
  CheckMoved("Expand", {random.Values({3, 1}), Ints({2, -1, 19})}, {2, 3, 19}, same);
  CheckMoved("Expand", {random.Values({11}), Ints({3001, 1})}, {3001, 11}, same);
  const auto wrapped = [](const Index& i) { return Index{i[0], i[1] % 5, i[2]}; };
  CheckMoved("Tile tiles=3 axis=1", {x}, {4, 15, 21}, wrapped);
  CheckMoved("Tile", {x, Ints({2}), Ints({-2})}, {4, 10, 21}, wrapped);
}

TEST(Rearrange, StridedSliceAndRepeat) {
  Random random;
  const Array x = random.Values({7, 53, 201}, DType::kInt32);
  CheckMoved("StridedSlice starts=[1] ends=[999] axes=[-1] steps=[2]", {x}, {7, 53, 100},
             [](const Index& i) {
               return Index{i[0], i[1], 1 + 2 * i[2]};
             });
  CheckMoved("StridedSlice", {x, Ints({-2, 99}), Ints({-999, 2}), Ints({2, 0}), Ints({-3, -1})},
             {4, 53, 67}, [](const Index& i) {
               return Index{6 - i[0], i[1], 199 - 3 * i[2]};
             });
  CheckMoved("StridedSlice starts=[0,-1,5] ends=[7,-99,12] steps=[1,-1,1]", {x}, {7, 53, 7},
             [](const Index& i) {
               return Index{i[0], 52 - i[1], 5 + i[2]};
             });
  CheckMoved("StridedSlice starts=[3] ends=[1]", {x}, {0, 53, 201}, std::identity());
  EXPECT_TRUE(Rejects("StridedSlice X -> Y starts=[0] ends=[1] steps=[0]", {F32({3})}, {"is 0"}));

  const Array tile = random.Values({3, 1, 5}, DType::kInt16);
  const auto wrapped = [](const Index& i) { return Index{i[0] % 3, 0, i[2] % 5}; };
  CheckMoved("Repeat", {tile, Ints({41, 7, 13})}, {123, 7, 65}, wrapped);
  CheckMoved("Repeat", {tile, Ints({1, 0, 2})}, {3, 0, 10}, wrapped);
}

TEST(Rearrange, Pad) {
  Random random;
  const Array x = random.Values({61, 5, 130}, DType::kInt32);
  // Two of the 61 are cropped, and the other axes get borders.
  const Shape y = {59, 12, 133};
  const auto check = [&](const std::string& mode, int64_t (*source)(int64_t, int64_t)) {
    CheckMoved("Pad pads=[-2,4,1,0,3,2] mode=" + mode, {x}, y, [&](const Index& i) {
      return Index{i[0] + 2, source(i[1] - 4, 5), source(i[2] - 1, 130)};
    });
  };
  check("edge", [](int64_t i, int64_t size) { return std::clamp<int64_t>(i, 0, size - 1); });
  check("wrap", [](int64_t i, int64_t size) { return (i + size) % size; });
  check("reflect",
        [](int64_t i, int64_t size) { return i < size ? std::abs(i) : 2 * size - 2 - i; });
  for (const Arrays& inputs : {Arrays{x}, Arrays{x, Array({}, {-7}, x.dtype)}}) {
    CheckForward({"Pad pads=[1,0,2,-1] axes=[2,0]", inputs, Giving([](const Arrays& in) {
                    const auto element = [&](const Index& i) {
                      if (i[2] >= 1 && i[2] <= 130) return in[0][{i[0], i[1], i[2] - 1}];
                      return in.size() > 1 ? in[1].values[0] : 0;
                    };
                    return Tabulate({60, 5, 133}, element, in[0].dtype);
                  })});
  }
  EXPECT_EQ(Results("Pad pads=[1,1]", {Zeros({0}), Floats({}, {3})})[0], Floats({2}, {3, 3}));
  EXPECT_TRUE(Rejects("Pad X -> Y pads=[3,0] mode=reflect", {F32({3})}, {"too short"}));
  EXPECT_TRUE(Rejects("Pad X -> Y pads=[1,0] mode=wrap", {F32({0})}, {"too short"}));
  EXPECT_TRUE(Rejects("Pad X -> Y pads=[-2,-2]", {F32({3})}, {"cannot be padded"}));
}

TEST(Rearrange, BlocksBetweenDepthAndSpace) {
  Random random;
  CheckMoved("DepthToSpace block_size=2", {random.Values({2, 12, 3, 5})}, {2, 3, 6, 10},
             [](const Index& i) {
               return Index{i[0], (i[2] % 2 * 2 + i[3] % 2) * 3 + i[1], i[2] / 2, i[3] / 2};
             });
  CheckMoved("SpaceToDepth block_size=3 mode=CRD", {random.Values({1, 2, 6, 15})}, {1, 18, 2, 5},
             [](const Index& i) {
               return Index{0, i[1] / 9, i[2] * 3 + i[1] / 3 % 3, i[3] * 3 + i[1] % 3};
             });
}

TEST(Rearrange, Reshapes) {
  Random random;
  const Array x = random.Values({2, 1, 6});
  const auto check = [&](const std::string& op, const Shape& y, Arrays more = {}) {
    more.insert(more.begin(), x);
    CheckBoth({op, more, Giving([&](const Arrays& in) { return Reshaped(in[0], y); }), 1e-6, {1}});
  };
  check("Reshape shape=[0,-1,2]", {2, 3, 2});
  check("Reshape", {12}, {Ints({-1})});
  check("ResizeLike", {4, 3}, {Array({4, 3})});
  check("Flatten", {2, 6});
  check("Flatten axis=3", {12, 1});
  check("FlattenToVec", {12});
  check("ExpandDims dims=[4,0]", {1, 2, 1, 6, 1});
  check("Squeeze dims=[1]", {2, 6});
  check("ExpandDims dims=[-1,1]", {2, 1, 1, 6, 1});
  check("ExpandDims", {2, 1, 1, 6}, {Ints({-2})});
  check("Squeeze dims=[-2]", {2, 6});
  check("Squeeze all=1", {2, 6});
  check("Copy", x.shape);
  check("Alias", x.shape);
  CheckBoth({"Reshape shape=[3,4]", {x}, [](const Arrays& in) {
               return Arrays{Reshaped(in[0], {3, 4}), Ints({2, 1, 6})};
             }});
  CheckBoth({"StopGradient", {x}, [](const Arrays& in) { return in; }, 1e-6, {0}});
  EXPECT_TRUE(Rejects("Reshape X -> Y shape=[5,-1]", {F32({12})}, {"'X'", "cannot be reshaped"}));
  EXPECT_TRUE(Rejects("Squeeze X -> Y dims=[0]", {F32({2})}, {"not of size 1"}));
}

TEST(Rearrange, InPlaceOnlyTheShapeChangesAndAgainAtEachRun) {
  Workspace workspace;
  workspace.FeedBlob("X", Floats({2}, {1, 2}), TestDevice());
  const void* memory = workspace.PeekBlob("X", TestDevice()).data();
  workspace.CreateNet(Net({"ExpandDims X -> X dims=[0]"}));
  for (int run = 0; run < 2; ++run) workspace.RunNet("net");
  EXPECT_EQ(workspace.FetchBlob("X"), Floats({1, 1, 2}, {1, 2}));
  EXPECT_EQ(workspace.PeekBlob("X", TestDevice()).data(), memory);
}

TEST(Rearrange, ShapesAreToldAndInferenceComputesWithThem) {
  EXPECT_EQ(Results("Shape axes=[1,1,0]", {Zeros({2, 0})})[0], Ints({0, 0, 2}).ToTensor());
  EXPECT_EQ(Results("Size", {Zeros({2, 3})})[0], Tensor::Of<int64_t>({}, {6}));
  EXPECT_EQ(Results("IsEmpty", {Zeros({2, 0})})[0], Tensor::Of<bool>({}, {true}));
  const NetDef net =
      Net({"Shape X -> s", "GivenTensorInt64Fill -> first shape=[1] values=[0]",
           "Gather s,first -> n", "GivenTensorInt64Fill -> rest shape=[1] values=[-1]",
           "Concat n,rest -> to axis=0", "Reshape X,to -> Y"});
  EXPECT_EQ(Workspace().InferShapes(net, {{"X", F32({7, 2, 3})}}).at("Y").shape, (Shape{7, 6}));
}

TEST(Rearrange, PadImage) {
  Random random;
  for (const int h : {2, 1}) {
    const std::string args =
        h == 2 ? "PadImage pads=[2,0,1,3]" : "PadImage pads=[2,0,1,3] order=NHWC";
    for (const int64_t width : {4, 23}) {
      const Array x = random.Values(Shape{2, 3, 3, 3}.With(h + 1, width));
      const Shape y = x.shape.With(h, 6).With(h + 1, width + 3);
      CheckMoved(args + " mode=edge", {x}, y, [&](Index i) {
        i[h] = std::clamp<int64_t>(i[h] - 2, 0, 2);
        i[h + 1] = std::min(i[h + 1], width - 1);
        return i;
      });
      CheckMoved(args + " mode=reflect", {x}, y, [&](Index i) {
        i[h] = std::array{2, 1, 0, 1, 2, 1}[i[h]];
        i[h + 1] = width - 1 - std::abs(width - 1 - i[h + 1]);
        return i;
      });
      CheckBoth({args + " value=7.0", {x}, Giving([&](const Arrays& in) {
                   return Tabulate(y, [&](Index i) {
                     i[h] -= 2;
                     return i[h] < 0 || i[h] > 2 || i[h + 1] >= width ? 7 : in[0][i];
                   });
                 })});
    }
  }
  EXPECT_TRUE(
      Rejects("PadImage X -> Y pad=2 mode=reflect", {F32({1, 1, 2, 5})}, {"at least 3 pixels"}));
}

TEST(Rearrange, ResizeNearest) {
  Random random;
  for (const int h : {2, 1}) {
    for (const double scale : {2.0, 0.5, 1.5, 3.0}) {
      const Array x = random.Values(Shape{2, 5, 5, 5}.With(h + 1, 3));
      const Shape y = x.shape.With(h, static_cast<int64_t>(5 * scale)).With(h + 1, 6);
      const auto source = [&](Index i) {
        i[h] = static_cast<int64_t>(static_cast<double>(i[h]) / scale);
        i[h + 1] /= 2;
        return i;
      };
      const std::string op = h == 2 ? "ResizeNearest" : "ResizeNearest order=NHWC";
      CheckMoved(fmt::format("{} height_scale={:f} width_scale=2.0", op, scale), {x}, y, source);
      CheckMoved(op, {x, Array({2}, {scale, 2})}, y, source);
    }
  }
  EXPECT_TRUE(Rejects("ResizeNearest X -> Y width_scale=0.0", {F32({1, 1, 2, 2})},
                      {"scale 0 must be positive"}));
}

}  // namespace
}  // namespace doppio::test

#include "doppio/workspace/weights.h"

#include <unistd.h>

#include <filesystem>

#include "doppio/base/files.h"
#include "doppio/tests/support/operator_case.h"
#include "doppio/workspace/checkpoint.h"

namespace doppio::test {
namespace {

using Names = std::vector<std::string>;

// One in `period` is not zero.
Tensor Pruned(const Shape& shape, int period, DType dtype = DType::kFloat32) {
  Array w = Random().Values(shape, dtype);
  for (size_t i = 0; i < w.values.size(); ++i) w.values[i] = i % period == 0 ? w.values[i] : 0;
  return w.ToTensor();
}

class Weights : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove(path_); }

  void WriteRaw(const std::string& header, size_t data_bytes) const {
    const auto length = std::bit_cast<std::array<char, 8>>(uint64_t{header.size()});
    internal::WriteFile(path_, std::string(length.data(), 8) + header + std::string(data_bytes, 2));
  }

  testing::AssertionResult Unreadable(const std::string& words) const {
    return Throws([&] { ReadCheckpoint(path_); }, {path_, words});
  }

  const std::string path_ = fmt::format("{}doppio-{}.safetensors", testing::TempDir(), getpid());
  Workspace workspace_;
};

TEST_F(Weights, ACheckpointComesBackUnderItsOwnNames) {
  Checkpoint saved;
  saved.dense = {{"a \"quoted\"\n", Floats({2}, {1, 2})},
                 {"empty", Zeros({0, 3})},
                 {"flag", Tensor::Of<bool>({}, {true})}};
  const Tensor w = Pruned({2, 3, 11}, 2, DType::kBFloat16);
  for (const char* name : {"fc.weight", "fc_w", "a.weight.weight"})
    saved.sparse[name] = BitmaskTensor::FromDense(w);
  for (const SparseKeys keys : {SparseKeys::kLayer, SparseKeys::kWeight}) {
    WriteCheckpoint(path_, saved, keys);
    const Checkpoint loaded = ReadCheckpoint(path_);
    EXPECT_EQ(loaded.dense, saved.dense);
    ASSERT_EQ(loaded.sparse.size(), 3);
    for (const auto& [name, tensor] : saved.sparse) EXPECT_EQ(loaded.sparse.at(name).ToDense(), w);
  }
}

TEST_F(Weights, AFileCutAnywhereIsRefused) {
  WriteCheckpoint(path_, {{{"w", Zeros({3})}}});
  const std::string whole = internal::ReadFile(path_);
  for (size_t size = 0; size < whole.size(); ++size) {
    internal::WriteFile(path_, whole.substr(0, size));
    EXPECT_TRUE(Unreadable(size == 0 ? "empty" : size < 8 ? "only" : "cut short"));
  }
}

TEST_F(Weights, ABadHeaderIsNamed) {
  const auto entry = [](const char* name, const char* type, const char* shape,
                        const char* offsets) {
    return fmt::format(R"("{}": {{"dtype": "{}", "shape": {}, "data_offsets": {}}})", name, type,
                       shape, offsets);
  };
  const std::string good = entry("a", "F32", "[1]", "[0, 4]");
  for (const auto& [entries, words] : std::vector<std::pair<std::string, std::string>>{
           {entry("a", "F8_E4M3", "[4]", "[0, 4]"), "tensor 'a': its type F8_E4M3"},
           {entry("a", "F32", "[-1]", "[0, 4]"), "'shape'"},
           {entry("a", "F32", "[2]", "[0, 4]"), "8 bytes of float32[2]"},
           {entry("a", "U8", "[1099511627776]", "[0, 1099511627776]"), "cut short"},
           {entry("a", "U8", "[2]", "[0, 2]"), "2 bytes after"},
           {good + "," + good, "two tensors named 'a'"},
           {good + "," + entry("b", "U8", "[2]", "[2, 4]"), "'b' starts at byte 2"},
           {R"("a": 1)", "no 'dtype'"},
           {R"("a": )" + std::string(100000, '['), "nested"},
           {"]", "not a JSON object"}}) {
    WriteRaw("{" + entries + "}", 4);
    EXPECT_TRUE(Unreadable(words));
  }
  internal::WriteFile(path_, "version https://git-lfs");
  EXPECT_TRUE(Unreadable("Git LFS"));
  WriteRaw("{" + entry("a", "BOOL", "[1]", "[0, 1]") + "}", 1);
  EXPECT_EQ(ReadCheckpoint(path_).dense.at("a"), Tensor::Of<bool>({1}, {true}));
}

TEST_F(Weights, AFailedWriteKeepsTheFile) {
  WriteCheckpoint(path_, {{{"w", Zeros({3})}}});
  const auto write = [&](const Checkpoint& checkpoint) {
    return [=, this] { WriteCheckpoint(path_, checkpoint); };
  };
  EXPECT_TRUE(Throws(write({{{"s", Tensor(DType::kString, {1})}}}), {"'s'", "string"}));
  EXPECT_TRUE(Throws(write({{{"\xff", Zeros({1})}}}), {"UTF-8"}));
  EXPECT_TRUE(Throws(
      write({{{"l.shape", Zeros({1})}}, {{"l.weight", BitmaskTensor::FromDense(Zeros({1}))}}}),
      {"'l.shape'"}));
  EXPECT_EQ(ReadCheckpoint(path_).dense.at("w"), Zeros({3}));
}

TEST_F(Weights, AreLoadedInTheFormThatTheNetReads) {
  const Tensor w = Pruned({4, 16}, 3, DType::kBFloat16);
  const Tensor b = Pruned({4}, 1, DType::kFloat16);
  WriteCheckpoint(path_, {{{"l.bias", b}}, {{"l.weight", BitmaskTensor::FromDense(w)}}});
  workspace_.FeedBlob("x", Pruned({2, 16}, 1));

  const NetDef dense = Net({"FC x,l.weight,l.bias -> y"});
  EXPECT_EQ(LoadWeights(path_, dense, workspace_), (Names{"l.weight", "l.bias"}));
  EXPECT_EQ(Array(workspace_.PeekBlob("l.weight")).values, Array(w).values);
  workspace_.RunNetOnce(dense);
  for (const char* prefix : {"l", "l.weight"}) {
    const NetDef sparse = Net({fmt::format(
        "BitmaskFC x,{0}.compressed,{0}.bitmask,{0}.row_offsets,{0}.shape,l.bias -> z", prefix)});
    EXPECT_EQ(LoadWeights(path_, sparse, workspace_).size(), 5);
    EXPECT_EQ(workspace_.PeekBlob(sparse.op(0).input(1)).dtype(), DType::kBFloat16);
    workspace_.RunNetOnce(sparse);
    ExpectNear(workspace_.PeekBlob("z"), Array(workspace_.PeekBlob("y")));
  }
}

TEST_F(Weights, NamesThatDoNotMatchAreReported) {
  WriteCheckpoint(path_, {{{"fc.weight", Zeros({1, 1})}, {"fc.bias", Zeros({1})}}});
  EXPECT_TRUE(Throws([&] { LoadWeights(path_, Net({"FC x,w,fc_bias -> y"}), workspace_); },
                     {"reads none", "did you mean 'fc_bias'"}));
  const Warnings warnings;
  LoadWeights(path_, Net({"FC x,fc.weight -> y"}), workspace_);
  ASSERT_EQ(warnings.all.size(), 1);
  EXPECT_NE(warnings.all[0].find("'fc.bias'"), std::string::npos);
}

TEST_F(Weights, OneThatTheFileLacksDoesNotKeepItsValueUnasked) {
  WriteCheckpoint(path_, {{{"w", Zeros({1, 1})}}});
  workspace_.RunNetOnce(Net({"GaussianFill -> x shape=[1,1]", "GaussianFill -> b shape=[1]"}));
  workspace_.FeedBlob("ids", Tensor::Of<int64_t>({1}, {0}));
  const auto load = [&](const NetDef& net, const LoadOptions& options = {}) {
    return [=, this] { LoadWeights(path_, net, workspace_, options); };
  };
  const NetDef layer = Net({"FC x,w,b -> y"});
  EXPECT_TRUE(Throws(load(layer), {path_, "lacks 'b', which"}));
  EXPECT_TRUE(Throws(load(Net({"Gather x,ids -> y", "FC y,w -> z"})), {"lacks 'x', which"}));
  EXPECT_TRUE(Throws(load(Net({"Iter ids -> ids", "FC x,w -> y"})), {"lacks 'ids', which"}));
  EXPECT_FALSE(workspace_.HasBlob("w"));

  const Warnings warnings;
  load(layer, {.allow_incomplete = true})();
  load(layer, {.inputs = {"x", "b"}})();
  load(Net({"FC x,w -> y", "SoftmaxWithLoss y,ids -> p,loss"}))();
  EXPECT_TRUE(warnings.all.empty());
  load(Net({"FC x,w -> y", "Mul b,y -> z"}))();
  ASSERT_EQ(warnings.all.size(), 1);
  EXPECT_NE(warnings.all[0].find("'x', 'b'"), std::string::npos);
}

TEST_F(Weights, AFailedLoadChangesNoBlob) {
  BitmaskTensor broken = BitmaskTensor::FromDense(Pruned({2, 8}, 2));
  broken.values = Zeros({1});
  WriteCheckpoint(path_, {{{"x", Zeros({1, 8})}}, {{"w", broken}}});
  EXPECT_TRUE(Throws([&] { LoadWeights(path_, Net({"FC x,w -> y"}), workspace_); },
                     {"'w'", path_, "values has 1"}));
  EXPECT_TRUE(workspace_.Blobs().empty());
}

TEST_F(Weights, PrunedLayersAreRewrittenWhereThatPays) {
  NetDef net =
      Net({"FC x,w -> a axis_w=2", "FC x,w -> b axis_w=2", "FC x,halves -> c", "FC x,full -> d",
           "FC x,shared -> e", "Relu shared -> f", "FC x,kept -> g", "Relu x -> w.bitmask"});
  net.add_external_input("w");
  workspace_.FeedBlob("x", Pruned({2, 256}, 1));
  workspace_.FeedBlob("w", Pruned({2, 4, 16, 16}, 2));
  workspace_.FeedBlob("halves", Floats({8, 256}, [] {
                        const Array halves(Pruned({8, 256}, 2, DType::kFloat16));
                        return std::vector<float>(halves.values.begin(), halves.values.end());
                      }()));
  workspace_.FeedBlob("full", Pruned({8, 256}, 1));
  for (const char* name : {"shared", "kept"}) workspace_.FeedBlob(name, Pruned({8, 256}, 9));
  workspace_.RunNetOnce(net);
  const Array a(workspace_.PeekBlob("a"));
  const Array c(workspace_.PeekBlob("c"));

  EXPECT_TRUE(
      Throws([&] { CompressPrunedLayers(net, workspace_, {"kepd"}); }, {"did you mean 'kept'"}));
  const Compression done = CompressPrunedLayers(net, workspace_, {"kept"});
  EXPECT_EQ(done.weights, (Names{"halves", "w"}));
  EXPECT_EQ(done.bytes_before, 2 * 8192);
  EXPECT_EQ(done.bytes_after, 2048 + 4096 + 2 * (256 + 64 + 16));
  EXPECT_EQ(ToString(done), "Compressed 2 weights from 16.0 to 6.7 KiB, which saves 9.3 KiB.");
  EXPECT_EQ(net.external_input(0), "w_1.compressed");
  EXPECT_TRUE(Throws([&] { workspace_.PeekBlob("w"); }, {"no value"}));

  const Warnings warnings;
  workspace_.RunNetOnce(net);
  EXPECT_TRUE(warnings.all.empty());
  ExpectNear(workspace_.PeekBlob("b"), a);
  ExpectNear(workspace_.PeekBlob("c"), c);
  EXPECT_TRUE(CompressPrunedLayers(net, workspace_, {"kept"}).weights.empty());
}

TEST_F(Weights, AWeightThatABranchReadsIsNotCompressed) {
  workspace_.FeedBlob("w", Pruned({32, 64}, 4));
  NetDef net = Net({"FC x,w,b -> y"});
  NetDef with_branch = net;
  Argument& branch = *(*with_branch.add_op() = Op("If flag")).add_arg();
  branch.set_name("then_net");
  *branch.mutable_n() = Net({"Relu w -> z"});
  EXPECT_TRUE(CompressPrunedLayers(with_branch, workspace_).weights.empty());
  EXPECT_EQ(CompressPrunedLayers(net, workspace_).weights, Names{"w"});
}

}  // namespace
}  // namespace doppio::test

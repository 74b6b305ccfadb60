// Save and Load.
#include <sys/resource.h>
#include <csignal>
#include <fstream>

#include "doppio/base/files.h"
#include "doppio/runtime/tensor/tensor_proto.h"
#include "doppio/tests/support/folder.h"
#include "doppio/tests/support/nets.h"
#include "doppio/workspace/checkpoint.h"
#include "doppio/workspace/db/database.h"
#include "doppio/workspace/predictor.h"
#include "doppio/workspace/weights.h"

namespace doppio::test {
namespace {

using internal::ReadFile;
using internal::WriteFile;

// A record as Caffe2 writes it.
std::string Record(const std::string& key, const BlobProto& blob) {
  const std::string value = blob.SerializeAsString();
  const std::array lengths = {static_cast<int32_t>(key.size()), static_cast<int32_t>(value.size())};
  return std::string(reinterpret_cast<const char*>(lengths.data()), sizeof(lengths)) + key + value;
}

// Of a tensor of `size` elements, each of which is its position.
std::string Chunk(const std::string& name, int64_t size, int begin, int end) {
  BlobProto blob;
  blob.set_type("Tensor");
  TensorProto& tensor = *blob.mutable_tensor();
  tensor.add_dims(size);
  tensor.mutable_segment()->set_begin(begin);
  tensor.mutable_segment()->set_end(end);
  for (int i = begin; i < end; ++i) tensor.add_float_data(static_cast<float>(i));
  return Record(fmt::format("{}#%{}", name, begin), blob);
}

class Checkpoints : public testing::Test {
 protected:
  Checkpoints() {
    workspace_.SetRootFolder(folder_.path());
    workspace_.FeedBlob("a", Floats({3}, {1, 2, 3}));
    workspace_.FeedBlob("b", Tensor::Of<int64_t>({}, {7}));
  }

  void Run(const std::string& line) { workspace_.RunOperatorOnce(Op(line)); }
  testing::AssertionResult Refuses(const std::string& line, const std::vector<std::string>& words) {
    return Throws([&] { Run(line); }, words);
  }
  void RunWithPath(const std::string& line, const std::string& path) {
    OperatorDef op = Op(line + " db=x");
    op.mutable_arg()->rbegin()->set_s(path);
    workspace_.RunOperatorOnce(op);
  }

  Folder folder_;
  Workspace workspace_;
};

TEST_F(Checkpoints, EveryTypeComesBackInBothFormats) {
  std::map<std::string, Tensor> blobs = {
      {"empty", Zeros({0, 3})}, {"odd#%1", Zeros({})}, {"doppio.contents", Zeros({1})}};
  for (const int number : {1, 2, 5, 6, 7, 8, 9, 10, 12, 13, 16}) {
    Tensor& tensor = blobs[fmt::format("type/{}", number)] =
        Tensor(static_cast<DType>(number), {2, 3});
    for (size_t i = 0; i < tensor.spec().bytes(); ++i)
      static_cast<uint8_t*>(tensor.data())[i] = number == 5 ? i % 2 : 37 * i + 130;
  }
  Run("CreateMutex -> mutex");
  blobs["mutex"] = workspace_.FetchBlob("mutex");
  for (const std::string file : {"f.safetensors", "f.minidb"}) {
    if (file == "f.minidb")
      blobs["words"] = Tensor::Of<std::string>({2}, {"", std::string("a\0\xff", 3)});
    OperatorDef save = Op("Save chunk_size=4 db=" + file);
    for (const auto& [name, tensor] : blobs) {
      workspace_.FeedBlob(name, tensor, TestDevice());
      save.add_input(name);
    }
    workspace_.RunOperatorOnce(save);
    Workspace other;
    other.SetRootFolder(folder_.path());
    other.RunOperatorOnce(Op("Load load_all=1 db=" + file));
    EXPECT_EQ(other.Blobs().size(), blobs.size());
    for (const auto& [name, tensor] : blobs) EXPECT_EQ(other.FetchBlob(name), tensor) << name;
    EXPECT_EQ(other.DeviceOf("type/1"), TestDevice());
    EXPECT_EQ(LoadWeights(folder_ / file, Net({"Relu empty -> y"}), other).size(), 1);
  }
}

TEST_F(Checkpoints, Names) {
  Run("Copy a -> gpu_0/w");
  Run("Save gpu_0/w db=f strip_prefix=u_0/");
  Run("Load -> new/w db=f add_prefix=new/");
  Run("Save a db=g blob_name_overrides=z");
  Run("Load -> c db=g source_blob_names=z");
  EXPECT_EQ(workspace_.FetchBlob("new/w"), workspace_.FetchBlob("a"));
  EXPECT_EQ(workspace_.FetchBlob("c"), workspace_.FetchBlob("a"));
  Run("Load -> z,b db=g allow_incomplete=1");
  EXPECT_EQ(workspace_.FetchBlob("b"), Tensor::Of<int64_t>({}, {7}));
  EXPECT_TRUE(Refuses("Save a db=f db_type=rocksdb", {"rocksdb", "minidb"}));
  EXPECT_TRUE(Refuses("Save a db=f options=x", {"'options'"}));
  EXPECT_TRUE(Refuses("Save a db=f strip_prefix=a blob_name_overrides=z", {"cannot both"}));
}

TEST_F(Checkpoints, Caffe2sChunksComeInAnyOrderButMustAllBeThere) {
  const auto load = [&](const std::string& content) {
    return [=, this] {
      WriteFile(folder_ / "f", content);
      Run("Load db=f load_all=1");
    };
  };
  load(Chunk("x", 5, 4, 5) + Chunk("x", 5, 0, 2) + Chunk("x", 5, 2, 4))();
  EXPECT_EQ(workspace_.FetchBlob("x"), Floats({5}, {0, 1, 2, 3, 4}));
  EXPECT_TRUE(
      Throws(load(Chunk("x", 5, 4, 5) + Chunk("x", 5, 0, 2)), {"'x'", "2 to 4 is missing"}));
  EXPECT_TRUE(Throws(load(Chunk("x", 5, 0, 4)), {"4 to 5 is missing"}));
  EXPECT_TRUE(Throws(load(Chunk("x", 5, 0, 3) + Chunk("x", 5, 2, 5)), {"overlap"}));
  EXPECT_TRUE(Throws(load(Chunk("x", 5, 0, 2) + Chunk("x", 6, 2, 6)), {"both"}));
  EXPECT_TRUE(Throws(load(Chunk("x", 1, 0, 2)), {"outside"}));
  EXPECT_TRUE(Throws(load(Chunk("x", int64_t{1} << 40, 0, 2)), {"too short"}));
  EXPECT_TRUE(Throws(load(""), {"empty"}));
}

TEST_F(Checkpoints, NoneOfCaffe2sBlobsIsDroppedUnasked) {
  BlobProto text;
  text.set_type("std::string");
  text.set_content("note");
  BlobProto counter;
  counter.set_type("std::unique_ptr<Counter<int64_t>>");
  *counter.mutable_tensor() = internal::TensorToProto(Tensor::Of<int64_t>({1}, {5}));
  BlobProto timer;
  timer.set_type("Timer");
  WriteFile(folder_ / "f",
            Record("text", text) + Record("steps", counter) + Record("timer", timer));

  const std::vector<std::string> words = {"'timer'", "Timer"};
  EXPECT_TRUE(Refuses("Load db=f load_all=1", words));
  EXPECT_TRUE(Refuses("Load -> timer db=f", words));
  EXPECT_TRUE(Throws([&] { ReadCheckpoint(folder_ / "f"); }, words));
  EXPECT_TRUE(Throws([&] { LoadWeights(folder_ / "f", Net({"Sum steps,timer -> y"}), workspace_); },
                     words));
  EXPECT_FALSE(workspace_.HasBlob("text"));

  const Warnings warnings;
  Run("Load -> steps db=f");
  Run("RetrieveCount steps -> count");
  EXPECT_EQ(workspace_.FetchBlob("count"), Tensor::Of<int64_t>({}, {5}));
  EXPECT_TRUE(warnings.all.empty());
  Run("Load db=f load_all=1 allow_incomplete=1");
  EXPECT_EQ(workspace_.FetchBlob("text"), Tensor::Of<std::string>({}, {"note"}));
  EXPECT_EQ(warnings.all.size(), 1);
  EXPECT_EQ(LoadWeights(folder_ / "f", Net({"Copy steps -> y"}), workspace_).size(), 1);
}

TEST_F(Checkpoints, AFlippedBitIsRefusedOrHarmless) {
  Run("CreateMutex -> mutex");
  workspace_.FeedBlob("empty", Zeros({0}));
  workspace_.FeedBlob("flags", Tensor::Of<bool>({2}, {true, false}));
  for (const std::string format : {"minidb", "safetensors"}) {
    Run("Save a,b,mutex,empty,flags db=whole chunk_size=2 db_type=" + format);
    const std::string whole = ReadFile(folder_ / "whole");
    const Checkpoint expected = ReadCheckpoint(folder_ / "whole");
    ASSERT_EQ(expected.dense.size(), 5);
    std::fstream file(folder_ / "whole", std::ios::in | std::ios::out | std::ios::binary);
    for (size_t at = 0; at < whole.size(); ++at) {
      const auto put = [&](int byte) {
        file.seekp(static_cast<std::streamoff>(at)).put(static_cast<char>(byte)).flush();
      };
      for (int bit = 0; bit < 8; ++bit) {
        put(whole[at] ^ (1 << bit));
        try {
          ASSERT_EQ(ReadCheckpoint(folder_ / "whole").dense, expected.dense) << format << " " << at;
        } catch (const Error& error) {
          ASSERT_TRUE(std::string(error.what()).starts_with("cannot read")) << error.what();
        }
      }
      put(whole[at]);
    }
  }
}

TEST_F(Checkpoints, AListOfContentsThatCaffe2SavedAgainIsNotHeeded) {
  Run("Save a,b db=ours");
  const auto database = internal::OpenDatabase(folder_ / "ours");
  const auto cursor = database->NewCursor();
  cursor->Seek({});
  const std::string key(cursor->key());
  BlobProto contents;
  ASSERT_TRUE(contents.ParseFromString(std::string(cursor->value())));
  contents.DiscardUnknownFields();
  WriteFile(folder_ / "f", Record(key, contents) + Chunk("x", 2, 0, 2));
  EXPECT_EQ(ReadCheckpoint(folder_ / "f").dense.size(), 1);
}

TEST_F(Checkpoints, FilesWithoutChecksumsOpenWhole) {
  if (OnGpu()) GTEST_SKIP() << "those suites run in another folder";
  const std::filesystem::path data = "tests/workspace/data";
  for (const char* file : {"first_release.minidb", "first_release.safetensors"}) {
    Workspace other;
    other.SetRootFolder(data);
    other.RunOperatorOnce(Op(std::string("Load load_all=1 db=") + file));
    EXPECT_EQ(other.Blobs(), (std::vector<std::string>{"empty", "mutex", "steps", "w"}));
    EXPECT_EQ(other.FetchBlob("w"), Floats({2, 3}, {0, 1, 2, 3, 4, 5}));
    EXPECT_EQ(other.FetchBlob("steps"), Tensor::Of<int64_t>({1}, {41}));
    EXPECT_EQ(other.FetchBlob("empty"), Zeros({0, 3}));
  }
  const std::string whole = ReadFile(data / "first_release.minidb");
  WriteFile(folder_ / "cut", whole.substr(0, whole.rfind("w#%1") - 8));
  EXPECT_TRUE(Refuses("Load -> steps db=cut", {"lacks the record 'w#%1'"}));
}

TEST_F(Checkpoints, AFileOfOursThatIsCutAnywhereIsRefusedAndChangesNothing) {
  for (const std::string format : {"minidb", "safetensors"}) {
    Run("Save a,b db=whole chunk_size=2 db_type=" + format);
    const std::string whole = ReadFile(folder_ / "whole");
    workspace_.FeedBlob("a", Zeros({1}));
    for (size_t size = 0; size < whole.size(); ++size) {
      std::ofstream(folder_ / "cut") << whole.substr(0, size);
      ASSERT_TRUE(Refuses("Load -> a db=cut", {"cannot read"})) << size;
    }
    EXPECT_TRUE(Refuses("Load -> a,missing db=whole", {"no blob 'missing'"}));
    EXPECT_EQ(workspace_.FetchBlob("a"), Zeros({1}));
    Run("Load -> a db=whole");
  }
}

TEST_F(Checkpoints, ASaveThatFailsLeavesTheOldFileWhole) {
  if (OnGpu()) GTEST_SKIP() << "a GPU does not survive a fork";
  Run("Save a db=f");
  const std::string old = ReadFile(folder_ / "f");
  std::filesystem::create_symlink("f", folder_ / "link");
  workspace_.CreateBlob("unset");
  workspace_.FeedBlob("large", Zeros({100000}));
  EXPECT_TRUE(Refuses("Save a,missing db=f", {"'missing'"}));
  EXPECT_TRUE(Refuses("Save a,unset db=f", {"'unset'"}));

  // A limit on the size of files stands for a full disk. Its signal comes in the middle of a write.
  const auto save_with = [&](void (*handler)(int), const std::string& line) {
    std::signal(SIGXFSZ, handler);
    const rlimit limit = {50000, 50000};
    setrlimit(RLIMIT_FSIZE, &limit);
    std::_Exit(Refuses(line, {"cannot write"}) ? 0 : 1);
  };
  for (const char* line : {"Save a,large db=f", "Save large db=link db_type=safetensors"}) {
    EXPECT_EXIT(save_with(SIG_IGN, line), testing::ExitedWithCode(0), "");
    EXPECT_EQ(folder_.files(), 2);
  }
  EXPECT_EXIT(save_with([](int) { std::raise(SIGKILL); }, "Save a,large db=f"),
              testing::KilledBySignal(SIGKILL), "");
  EXPECT_EQ(ReadFile(folder_ / "f"), old);
}

TEST_F(Checkpoints, PathsStayUnderTheRootFolder) {
  const Folder outside;
  std::filesystem::create_directory_symlink(outside.path(), folder_ / "door");
  std::filesystem::create_symlink(outside / "new", folder_ / "dangling");
  for (const char* line : {"Save a", "Load -> a"}) {
    for (const char* path :
         {"../f", "door/f", "dangling", "sub/../../f", "sub/../door/f", "sub/../dangling"})
      EXPECT_TRUE(Throws([&] { RunWithPath(line, path); }, {"outside the root folder"})) << path;
  }
  EXPECT_TRUE(Throws([&] { RunWithPath("Save a absolute_path=1", outside / "f"); },
                     {"only the application"}));
  EXPECT_EQ(outside.files(), 0);
  RunWithPath("Save a", "/f");
  RunWithPath("Load -> a absolute_path=1", folder_ / "f");

  workspace_.AllowAbsolutePaths(true);
  RunWithPath("Save a absolute_path=1", outside / "f");
  EXPECT_EQ(outside.files(), 1);
  EXPECT_TRUE(Throws([&] { RunWithPath("Save a", "../f"); }, {"absolute_path"}));
}

TEST_F(Checkpoints, APredictorsNetsWriteNoFiles) {
  EXPECT_TRUE(Throws(
      [] {
        Predictor(Net({"ConstantFill -> w", "Save w db=f"}), Net({"Relu w -> y"}));
      },
      {"write no files"}));
  for (const char* line : {"Save y db=f", "Print y to_file=1"}) {
    Predictor predictor(Net({}), Net({"Relu x -> y", line, "Relu y -> z"}));
    EXPECT_TRUE(Throws([&] { predictor.Run({Zeros({1})}); }, {"write no files"}));
  }
}

}  // namespace
}  // namespace doppio::test

// Readers and their prefetching. tests/python/ has the formats and the images.
#include <numeric>
#include <thread>

#include "doppio/runtime/tensor/tensor_proto.h"
#include "doppio/tests/support/folder.h"
#include "doppio/tests/support/nets.h"
#include "doppio/workspace/db/database.h"

namespace doppio::test {
namespace {

class Readers : public testing::TestWithParam<std::string> {
 protected:
  static constexpr int kRecords = 50;

  // Record i is an image with the label i, and large enough to be prefetched.
  Readers() {
    const auto writer =
        OpenDbWriter(internal::ParseDbType(GetParam()), folder_ / "db", internal::WriteMode::kNew);
    Tensor pixels(DType::kUInt8, {40, 50, 3});
    std::iota(pixels.values<uint8_t>().begin(), pixels.values<uint8_t>().end(), 0);
    for (int i = 0; i < kRecords; ++i) {
      TensorProtos list;
      *list.add_protos() = internal::TensorToProto(pixels);
      *list.add_protos() = internal::TensorToProto(Tensor::Of<int32_t>({}, {i}));
      writer->Put(fmt::format("{:02}", i), list.SerializeAsString());
    }
    writer->Commit();
    workspace_.SetRootFolder(folder_.path());
    workspace_.RunOperatorOnce(Op("CreateDB -> reader db=db"));
  }

  static NetDef Images() {
    NetDef net =
        Net({"ImageInput reader -> x,y batch_size=8 scale=32 crop=24 mirror=1 color_jitter=1"});
    net.mutable_device_option()->set_random_seed(1);
    return net;
  }

  static int FirstLabel(const Workspace& workspace) {
    return workspace.FetchBlob("y").values<int32_t>()[0];
  }

  Folder folder_;
  Workspace workspace_;
};

TEST_P(Readers, PrefetchingChangesNoResult) {
  Workspace plain;
  plain.SetRootFolder(folder_.path());
  plain.RunOperatorOnce(Op("CreateDB -> reader db=db"));
  workspace_.CreateNet(Images());
  for (int run = 0; run < 20; ++run) {
    // At first nobody else reads, then somebody does regularly, and then now and again.
    if (run > 5 && (run < 12 || run % 3 == 0)) {
      for (Workspace* workspace : {&plain, &workspace_})
        workspace->RunOperatorOnce(Op("TensorProtosDBInput reader -> a,b batch_size=3"));
    }
    workspace_.RunNet("net");
    plain.RunNetOnce(Images());
    ASSERT_EQ(workspace_.FetchBlob("y"), plain.FetchBlob("y")) << run;
    ASSERT_EQ(workspace_.FetchBlob("x"), plain.FetchBlob("x")) << run;
  }
}

TEST_P(Readers, ThreadsThatShareOneGetEachRecordOnce) {
  std::array<std::atomic<int>, kRecords> times = {};
  std::vector<std::jthread> threads;
  threads.reserve(3);
  for (int i = 0; i < 3; ++i) {
    threads.emplace_back([&, reader = workspace_.FetchBlob("reader")] {
      Workspace own;
      own.FeedBlob("reader", reader);
      own.CreateNet(Images());
      for (int run = 0; run < 25; ++run) {
        own.RunNet("net");
        for (const int label : own.PeekBlob("y").values<int32_t>()) ++times[label];
      }
    });
  }
  threads.clear();
  for (const int count : times) EXPECT_EQ(count, 3 * 25 * 8 / kRecords);
}

TEST_P(Readers, ASavedOneResumesAfterTheLastBatchThatWasUsed) {
  workspace_.RunOperatorOnce(Op("CreateDB -> reader db=db num_shards=3 shard_id=1"));
  workspace_.CreateNet(Images());
  for (int run = 0; run < 3; ++run) workspace_.RunNet("net");
  workspace_.RunOperatorOnce(Op("Save reader db=saved db_type=" + GetParam()));
  workspace_.RunNet("net");
  const Tensor images = workspace_.FetchBlob("x");
  EXPECT_EQ(workspace_.FetchBlob("y"), Tensor::Of<int32_t>({8}, {22, 25, 28, 31, 34, 37, 40, 43}));
  workspace_.RunOperatorOnce(Op("Load -> reader db=saved"));
  workspace_.RunNet("net");
  EXPECT_EQ(FirstLabel(workspace_), 22);
  EXPECT_EQ(workspace_.FetchBlob("x"), images);
}

TEST_P(Readers, ARunThatIsCancelledWhileItReadsLosesNoRecord) {
  workspace_.CreateNet(Net({"TensorProtosDBInput reader -> x,y batch_size=40"}));
  // While it reads, and while it decodes.
  for (const int last : {2, 4}) {
    workspace_.SetCancelCallback([last, calls = 0]() mutable { return ++calls == last; });
    EXPECT_THROW(workspace_.RunNet("net"), Cancelled);
  }
  workspace_.RunNet("net");
  EXPECT_EQ(FirstLabel(workspace_), 0);
}

TEST_P(Readers, StayUnderTheRootFolder) {
  const Folder other;
  Workspace confined;
  confined.SetRootFolder(other.path());
  const auto refused = [&](const OperatorDef& op) {
    return Throws([&] { confined.RunOperatorOnce(op); }, {"outside the root folder"});
  };
  OperatorDef create = Op("CreateDB -> reader db=x");
  create.mutable_arg(0)->set_s(folder_ / "db");
  EXPECT_TRUE(refused(create));

  // Through links to the database's files.
  if (GetParam() == "minidb") {
    std::filesystem::create_symlink(folder_ / "db", other / "links");
  } else {
    std::filesystem::create_directory(other / "links");
    for (const std::filesystem::path& file : std::filesystem::directory_iterator(folder_ / "db"))
      std::filesystem::create_symlink(file, other / "links" / file.filename());
  }
  EXPECT_TRUE(refused(Op("CreateDB -> reader db=links")));

  // Through a checkpoint.
  workspace_.RunOperatorOnce(create);
  workspace_.RunOperatorOnce(Op("Save reader db=saved"));
  std::filesystem::copy(folder_ / "saved", other / "saved");
  confined.RunOperatorOnce(Op("Load -> reader db=saved"));
  EXPECT_TRUE(refused(Op("TensorProtosDBInput reader -> x,y")));
  confined.AllowAbsolutePaths(true);
  confined.RunOperatorOnce(Op("TensorProtosDBInput reader -> x,y"));
  EXPECT_EQ(FirstLabel(confined), 0);
}

INSTANTIATE_TEST_SUITE_P(In, Readers, testing::Values("minidb", "lmdb", "leveldb"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace doppio::test

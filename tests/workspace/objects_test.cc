// Blobs that hold objects, with a type that only this file knows.
#include "doppio/tests/support/folder.h"
#include "doppio/tests/support/nets.h"
#include "doppio/workspace/operators.h"
#include "doppio/workspace/predictor.h"

namespace doppio::test {
namespace {

// The bytes that have been appended to it.
struct Journal {
  static constexpr std::string_view kName = "test::Journal";
  std::string bytes;

  std::string Save() const { return "v1" + bytes; }
  void Load(std::string_view saved) {
    Require(saved.starts_with("v1"), "it is not a journal of version 1");
    bytes = saved.substr(2);
  }
};

struct TestNewJournal {
  static constexpr std::string_view kName = "TestNewJournal";
  static constexpr std::string_view kDoc = "Makes an empty journal.";

  static void Describe(Schema& op) { op.ObjectOutput<Journal>("journal", "Empty."); }
  static int Infer(Specs&) { return 0; }
  static Kernel Cpu(int, const CpuDevice&) {
    return {"new", [](const Buffers& io) { *io.out<Journal>(0) = {}; }};
  }
};

struct TestAppend {
  static constexpr std::string_view kName = "TestAppend";
  static constexpr std::string_view kDoc = "Appends bytes to a journal.";

  static void Describe(Schema& op) {
    op.ObjectInput<Journal>("journal", "From TestNewJournal.");
    op.Input("X", TypeList<uint8_t>(), "Any shape.");
    op.ObjectOutput<Journal>("longer", "With X at its end.").InPlace({0});
    op.Output("size", "Of that.");
  }
  static int64_t Infer(Specs& io) {
    io.SetOutput(1, DType::kInt64, {});
    return io.input(1).shape.elements();
  }
  static Kernel Cpu(int64_t count, const CpuDevice&) {
    return {"append", [count](const Buffers& io) {
              Journal& journal = *io.out<Journal>(0) = *io.in<Journal>(0);
              journal.bytes.append(io.in<char>(1), count);
              *io.out<int64_t>(1) = std::ssize(journal.bytes);
            }};
  }
};

class Objects : public testing::Test {
 protected:
  Objects() {
    if (!IsOperator("TestAppend")) {
      RegisterOperator<TestNewJournal>();
      RegisterOperator<TestAppend>();
    }
    workspace_.SetRootFolder(folder_.path());
    workspace_.FeedBlob("x", x_);
    workspace_.RunNetOnce(
        Net({"CreateMutex -> mutex", "TestNewJournal -> j", "TestAppend j,x -> j,size"}));
  }

  std::function<void()> Running(const std::string& line) {
    return [=, this] { workspace_.RunOperatorOnce(Op(line)); };
  }

  const Tensor x_ = Tensor::Of<uint8_t>({2}, {0, 255});
  const std::string once_ = {'\0', '\xff'};
  Folder folder_;
  Workspace workspace_;
};

TEST_F(Objects, AreValuesLikeTensors) {
  const Tensor fetched = workspace_.FetchBlob("j");
  const NetDef net = Net({"TestAppend j,x -> j,size", "TestAppend j,x -> k,size"});
  workspace_.CreateNet(net);
  const Profile profile =
      workspace_.BenchmarkNet("net", {.warmup = 1, .iterations = 2, .roofline = false});
  EXPECT_EQ(ProfileFromJson(ToJson(profile)).operators[0].inputs[0].spec.dtype, DType::kObject);
  EXPECT_EQ(fetched.object<Journal>().bytes, once_);
  EXPECT_EQ(workspace_.PeekBlob("j").object<Journal>().bytes, once_ + once_);
  EXPECT_EQ(workspace_.InferShapes(net).at("k"), fetched.spec());

  workspace_.FeedBlob("j", Tensor::OfObject(Journal{"abc"}), TestDevice());
  workspace_.RunNet("net");
  EXPECT_EQ(workspace_.FetchBlob("size"), Tensor::Of<int64_t>({}, {7}));
  Running("Copy x -> j")();
  EXPECT_EQ(workspace_.FetchBlob("j"), x_);
}

TEST_F(Objects, WorkInAPredictor) {
  Predictor predictor(Net({"TestNewJournal -> j"}),
                      Net({"TestAppend j,x -> k,n", "TestAppend k,x -> k,n"}));
  for (int call = 0; call < 2; ++call)
    EXPECT_EQ(predictor.RunByName({{"x", x_}})[0].object<Journal>().bytes, once_ + once_);
}

TEST_F(Objects, TheWrongKindIsAnError) {
  EXPECT_TRUE(Throws(Running("TestAppend x,x -> k,n"),
                     {"'x' uint8[2]", "must be an object of type test::Journal"}));
  EXPECT_TRUE(Throws(Running("TestAppend mutex,x -> k,n"), {"std::mutex", "test::Journal"}));
  EXPECT_TRUE(Throws(Running("Relu j -> y"), {"test::Journal", "must be a tensor of", "float32"}));
  EXPECT_TRUE(Throws([&] { workspace_.PeekBlob("j").values<float>(); }, {"test::Journal"}));
  EXPECT_TRUE(Throws([&] { x_.object<Journal>(); }, {"uint8[2]", "test::Journal"}));
  EXPECT_TRUE(Throws([] { Tensor(DType::kObject, {}); }, {"OfObject"}));
}

struct OtherJournal : Journal {};

struct TestOtherJournal : TestNewJournal {
  static constexpr std::string_view kName = "TestOtherJournal";
  static void Describe(Schema& op) { op.ObjectOutput<OtherJournal>("journal", "Empty."); }
};

TEST_F(Objects, TwoTypesCannotHaveOneName) {
  EXPECT_TRUE(Throws(RegisterOperator<TestOtherJournal>, {"'test::Journal'", "already"}));
  EXPECT_FALSE(IsOperator("TestOtherJournal"));
}

TEST_F(Objects, AreSavedAndLoadedInBothFormats) {
  Running("Broadcast j -> j#%1")();
  for (const std::string file : {"f.minidb", "f.safetensors"}) {
    Running("Save j,j#%1,mutex,x db=" + file)();
    Workspace other;
    other.SetRootFolder(folder_.path());
    other.RunNetOnce(Net({"Load -> j,mutex,x load_all=1 db=" + file, "TestAppend j,x -> j,size",
                          "AtomicIter mutex,size -> size"}));
    EXPECT_EQ(other.FetchBlob("j").object<Journal>().bytes, once_ + once_);
    EXPECT_EQ(other.FetchBlob("j#%1").object<Journal>().bytes, once_);
    EXPECT_EQ(other.FetchBlob("size"), Tensor::Of<int64_t>({}, {5}));
  }
}

struct Unregistered : Journal {
  static constexpr std::string_view kName = "test::Unregistered";
};

struct NewerJournal : Journal {
  static std::string Save() { return "v2"; }
};

TEST_F(Objects, OneThatCannotBeLoadedIsNamed) {
  workspace_.FeedBlob("u", Tensor::OfObject(Unregistered()));
  workspace_.FeedBlob("newer", Tensor::OfObject(NewerJournal()));
  for (const std::string file : {"f.minidb", "f.safetensors"}) {
    Running("Save u,newer,j db=" + file)();
    EXPECT_TRUE(Throws(Running("Load -> u db=" + file), {"'u'", "test::Unregistered"}));
    EXPECT_TRUE(Throws(Running("Load -> newer db=" + file), {file, "'newer'", "version 1"}));
    Running("Load -> j db=" + file)();
  }
}

TEST_F(Objects, TheMutexOfAnOlderFileStillWorks) {
  if (OnGpu()) GTEST_SKIP() << "those suites run in another folder";
  workspace_.SetRootFolder("tests/workspace/data");
  for (const std::string file : {"first_release.minidb", "first_release.safetensors"}) {
    workspace_.ClearBlob("mutex");
    workspace_.RunNetOnce(
        Net({"Load -> mutex,steps db=" + file, "AtomicIter mutex,steps -> steps"}));
    EXPECT_EQ(workspace_.FetchBlob("steps"), Tensor::Of<int64_t>({1}, {42}));
  }
}

}  // namespace
}  // namespace doppio::test

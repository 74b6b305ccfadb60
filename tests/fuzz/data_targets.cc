#include "doppio/tests/fuzz/data_targets.h"

#include <fstream>

#include "doppio/base/checksum.h"
#include "doppio/base/files.h"
#include "doppio/proto/io.h"
#include "doppio/runtime/tensor/tensor_proto.h"
#include "doppio/tests/support/folder.h"
#include "doppio/workspace/db/reader.h"
#include "doppio/workspace/input/image_transform.h"
#include "doppio/workspace/workspace.h"

namespace doppio::test {
namespace {

using internal::DbType;
using internal::WriteMode;

const Folder& DataFolder() {
  static const Folder folder;
  return folder;
}

constexpr std::string_view kInputOperators = R"(
  op { type: "TensorProtosDBInput" input: "reader" output: ["a", "b"] arg { name: "batch_size" i: 2 } }
  op { type: "ImageInput" input: "reader" output: ["a", "b"] }
  op { type: "ImageInput" input: "reader" output: ["a", "b"] arg { name: "use_caffe_datum" i: 1 } }
  op { type: "ImageInput" input: "reader" output: ["a", "b", "c"] arg { name: "color" i: 0 }
       arg { name: "label_type" i: 3 } arg { name: "num_labels" i: 5 } })";

}  // namespace

void ReadAsLmdb(std::string_view bytes) {
  std::ofstream(DataFolder() / "data.mdb", std::ios::binary) << bytes;
  const auto database = internal::OpenDatabase(DataFolder().path());
  const auto cursor = database->NewCursor();
  const auto seeker = database->NewCursor();
  for (cursor->Seek({}); cursor->valid(); cursor->Next()) {
    seeker->Seek(cursor->bookmark());
    if (!seeker->valid() || internal::Crc32(seeker->value()) != internal::Crc32(cursor->value()))
      throw std::logic_error("a bookmark leads to another record");
  }
}

// One leaf; and a branch, two leaves and a value on pages of its own.
std::vector<std::string> LmdbSeeds() {
  std::vector<std::string> seeds;
  for (const int records : {2, 8}) {
    const Folder folder;
    const auto writer = OpenDbWriter(DbType::kLmdb, folder / "db", WriteMode::kNew);
    for (int i = 0; i < records; ++i)
      writer->Put(fmt::format("key{}", i), std::string(i == 5 ? 5000 : 700, 'v'));
    writer->Commit();
    seeds.push_back(internal::ReadFile(folder / "db/data.mdb"));
  }
  return seeds;
}

void ReadAsRecord(std::string_view bytes) {
  const auto writer = OpenDbWriter(DbType::kMinidb, DataFolder() / "records", WriteMode::kNew);
  writer->Put("key", bytes);
  writer->Commit();
  Workspace workspace;
  workspace.SetThreads(1);
  workspace.SetRootFolder(DataFolder().path());
  static const NetDef init =
      ParseNet(R"(op { type: "CreateDB" output: "reader" arg { name: "db" s: "records" } })");
  static const NetDef inputs = ParseNet(kInputOperators);
  static const NetDef sizes = ParseNet(R"(
      arg { name: "batch_size" i: 2 } arg { name: "scale" i: 3 } arg { name: "crop" i: 2 })");
  workspace.RunNetOnce(init);
  bool accepted = false;
  for (OperatorDef op : inputs.op()) {
    if (op.type() == "ImageInput") op.mutable_arg()->MergeFrom(sizes.arg());
    try {
      workspace.RunOperatorOnce(op);
      accepted = true;
    } catch (const Error&) {
      // Another may take it.
    }
  }
  if (!accepted) internal::DbReader().Load(bytes);
}

std::vector<std::string> RecordSeeds() {
  const auto protos = [](const std::vector<Tensor>& tensors) {
    TensorProtos list;
    for (const Tensor& tensor : tensors) *list.add_protos() = internal::TensorToProto(tensor);
    return list.SerializeAsString();
  };
  const Tensor pixels(DType::kUInt8, {4, 5, 3});
  const Tensor label = Tensor::Of<int32_t>({}, {1});
  const Tensor weight = Tensor::Of<float>({1}, {0.5});
  const Tensor box = Tensor::Of<int32_t>({4}, {1, 1, 2, 3});
  const Tensor file =
      Tensor::Of<std::string>({1}, {internal::ReadFile("tests/fuzz/images/palette.png")});
  DBReaderProto reader;
  reader.set_source("some/folder");
  reader.set_db_type("lmdb");
  // The Datum is 2 by 2 pixels of 3 channels, with the label 7.
  return {protos({pixels, label, box}), protos({pixels, label, weight, weight, box}),
          protos({file, label}), reader.SerializeAsString(),
          "\x08\x03\x10\x02\x18\x02\x22\x0cmnopqrstuvwx\x28\x07"};
}

void ReadAsImage(std::string_view bytes) {
  for (const int channels : {1, 3}) {
    const internal::Image image = internal::DecodeImage(bytes, channels);
    const internal::ImageTransform transform = {.random_area = channels == 1,
                                                .min_side = 5,
                                                .max_side = 40,
                                                .crop = 5,
                                                .random_crop = true};
    std::vector<float> square(size_t{25} * channels);
    transform.Apply(image, {0, 0, image.height(), image.width()}, bytes.size(), square);
  }
}

std::vector<std::string> ImageSeeds() {
  std::vector<std::string> seeds;
  for (const auto& file : std::filesystem::directory_iterator("tests/fuzz/images"))
    seeds.push_back(internal::ReadFile(file.path()));
  return seeds;
}

}  // namespace doppio::test

// Cursors and writers are used with the GIL, which makes Python's threads take turns.
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/unique_ptr.h>

#include "doppio/python/native/gil.h"
#include "doppio/workspace/db/database.h"

namespace doppio::python {
namespace {

using internal::Cursor;
using internal::Database;
using internal::DbWriter;
using internal::WithDbPath;

struct NamedDatabase {
  std::string path;
  std::shared_ptr<const Database> database;
};

class PythonCursor {
 public:
  explicit PythonCursor(NamedDatabase source)
      : source_(std::move(source)), cursor_(source_.database->NewCursor()) {
    SeekToFirst();
  }

  void SeekToFirst() {
    WithDbPath(source_.path, [&] { cursor_->Seek({}); });
  }
  bool valid() const { return cursor_->valid(); }
  void Next() {
    if (valid()) WithDbPath(source_.path, [&] { cursor_->Next(); });
  }
  nb::bytes key() const { return Part(&Cursor::key); }
  nb::bytes value() const { return Part(&Cursor::value); }

 private:
  nb::bytes Part(auto getter) const {
    return WithDbPath(source_.path, [&] {
      Require(valid(), "the cursor is past the last record");
      const std::string_view bytes = (*cursor_.*getter)();
      return nb::bytes(bytes.data(), bytes.size());
    });
  }

  NamedDatabase source_;
  std::unique_ptr<Cursor> cursor_;
};

NamedDatabase OpenToRead(const nb::bytes& name) {
  const std::string path = TextOf(name);
  const ReleasedGil released;
  const internal::LibraryCall call;
  return {path, WithDbPath(path, [&] { return internal::OpenDatabase(path); })};
}

std::unique_ptr<DbWriter> OpenToWrite(std::string_view type, const nb::bytes& path, bool append) {
  using internal::WriteMode;
  return OpenDbWriter(internal::ParseDbType(type), TextOf(path),
                      append ? WriteMode::kAppend : WriteMode::kNew);
}

}  // namespace

void BindDatabases(nb::module_& module) {
  nb::class_<NamedDatabase>(module, "Database").def_prop_ro("type", [](const NamedDatabase& self) {
    return DbTypeName(self.database->type());
  });
  nb::class_<PythonCursor>(module, "Cursor")
      .def(nb::init<NamedDatabase>())
      .def("seek_to_first", &PythonCursor::SeekToFirst)
      .def("valid", &PythonCursor::valid)
      .def("next", &PythonCursor::Next)
      .def("key", &PythonCursor::key)
      .def("value", &PythonCursor::value);
  nb::class_<DbWriter>(module, "DbWriter")
      .def("put",
           [](DbWriter& self, const nb::bytes& key, const nb::bytes& value) {
             self.Put({key.c_str(), key.size()}, {value.c_str(), value.size()});
           })
      .def("commit", &DbWriter::Commit);
  module.def("has_db_type",
             [](std::string_view type) { return HasDbType(internal::ParseDbType(type)); });
  module.def("open_database", OpenToRead);
  module.def("open_db_writer", OpenToWrite);
}

}  // namespace doppio::python

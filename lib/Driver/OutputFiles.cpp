#include "OutputFiles.h"

#include "Process.h"
#include "llvm/Support/Path.h"

#include <filesystem>

using namespace mlir;
using namespace mlir::raddle;
namespace fs = llvm::sys::fs;

static LogicalResult reportUnwritable(StringRef path, const Twine &cause) {
  return reportError("cannot write '" + path + "': " + cause);
}

OutputFiles::~OutputFiles() {
  for (File &file : files) {
    if (file.stream) {
      file.stream->flush();
      file.stream->clear_error();
      file.stream.reset();
    }
    if (file.temporary)
      llvm::consumeError(file.temporary->discard());
  }
}

std::error_code OutputFiles::open(File &file) {
  std::error_code error;
  fs::file_status old;
  bool exists = !fs::status(file.path, old);
  if (file.path == "-" || (exists && !fs::is_regular_file(old))) {
    file.stream.emplace(file.path, error);
    return error;
  }
  if (exists && !fs::can_write(file.path))
    return std::make_error_code(std::errc::permission_denied);
  file.target = std::filesystem::weakly_canonical(
                    std::filesystem::absolute(file.path, error), error)
                    .native();
  if (error)
    return error;
  if (llvm::Error failure =
          fs::TempFile::create(llvm::sys::path::parent_path(file.target) +
                               "/.raddle-%%%%%%%%")
              .moveInto(file.temporary))
    return llvm::errorToErrorCode(std::move(failure));
  file.stream.emplace(file.temporary->FD, /*shouldClose=*/false);
  return exists ? fs::setPermissions(file.temporary->FD, old.permissions())
                : error;
}

raw_ostream *OutputFiles::open(StringRef path) {
  File &file = files.emplace_back();
  file.path = path;
  if (std::error_code error = open(file)) {
    (void)reportUnwritable(path, error.message());
    return nullptr;
  }
  auto hasSameTarget = [&](const File &other) {
    return &other != &file && other.temporary && other.target == file.target;
  };
  if (llvm::any_of(files, hasSameTarget)) {
    (void)reportUnwritable(path, "it is named for two outputs");
    return nullptr;
  }
  return &*file.stream;
}

LogicalResult OutputFiles::commit() {
  for (File &file : files) {
    file.stream->flush();
    if (file.stream->has_error())
      return reportUnwritable(file.path, file.stream->error().message());
  }
  for (File &file : files) {
    if (!file.temporary)
      continue;
    llvm::Error error = file.temporary->keep(file.target);
    file.temporary.reset();
    if (error)
      return reportUnwritable(file.path, llvm::toString(std::move(error)));
  }
  return success();
}

#include "OutputFiles.h"

#include "raddle/Core/Support/Process.h"
#include "llvm/Support/Path.h"

#include <unistd.h>

#include <filesystem>

using namespace mlir;
using namespace mlir::raddle;
namespace fs = llvm::sys::fs;

static LogicalResult reportUnwritable(StringRef path, const Twine &cause) {
  return reportError("cannot write '" + path + "': " + cause);
}

std::string raddle::resolvePath(StringRef path) {
  constexpr int kMostLinks = 40; // As in Linux.
  std::error_code error;
  auto target = std::filesystem::absolute(path.str(), error);
  for (int links = 0;
       links < kMostLinks && std::filesystem::is_symlink(target, error);
       ++links)
    target =
        target.parent_path() / std::filesystem::read_symlink(target, error);
  auto canonical = std::filesystem::weakly_canonical(target, error);
  return error ? target : canonical;
}

/// A file that the shell has opened for this process, under a name such as
/// /dev/stdout. Replacing it would lose what else is written there.
static std::optional<int> findStandardStream(const fs::file_status &file) {
  for (int descriptor : {STDOUT_FILENO, STDERR_FILENO})
    if (fs::file_status stream;
        !fs::status(descriptor, stream) && fs::equivalent(file, stream))
      return descriptor;
  return std::nullopt;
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
  if (auto descriptor = exists ? findStandardStream(old) : std::nullopt) {
    file.stream.emplace(*descriptor, /*shouldClose=*/false);
    return error;
  }
  if (exists && !fs::can_write(file.path))
    return std::make_error_code(std::errc::permission_denied);
  file.target = resolvePath(file.path);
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

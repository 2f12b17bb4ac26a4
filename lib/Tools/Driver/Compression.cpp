#include "Compression.h"

#include "raddle/Core/Support/MemoryFile.h"
#include "llvm/Support/raw_ostream.h"

#include <minizip/zip.h>
#include <zlib.h>

using namespace llvm;
using namespace mlir::raddle;

constexpr size_t kBytesPerStep = size_t{1} << 20;

Expected<std::string> mlir::raddle::readGzip(const std::string &path) {
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rb"),
                                                  gzclose);
  auto refuseUnreadable = [] {
    return createStringError("cannot read it: " + errnoAsErrorCode().message());
  };
  if (!file)
    return refuseUnreadable();
  std::string contents;
  for (size_t got = kBytesPerStep; got == kBytesPerStep;) {
    size_t size = contents.size();
    contents.resize(size + kBytesPerStep);
    got = gzfread(&contents[size], 1, kBytesPerStep, file.get());
    contents.resize(size + got);
  }
  int code = Z_OK;
  gzerror(file.get(), &code);
  if (code == Z_ERRNO)
    return refuseUnreadable();
  if (code != Z_OK)
    return createStringError("its gzip data is cut off or damaged");
  return contents;
}

/// Both libraries write to a path.
static Error writeThroughFile(raw_ostream &os,
                              function_ref<bool(const char *)> write) {
  Expected<MemoryFile> file = MemoryFile::create();
  if (!file)
    return file.takeError();
  if (!write(file->getPath().c_str()))
    return errorCodeToError(errnoAsErrorCode());
  os << file->read();
  return Error::success();
}

Error mlir::raddle::writeGzip(raw_ostream &os, StringRef contents) {
  return writeThroughFile(os, [&](const char *path) {
    gzFile file = gzopen(path, "wb");
    size_t written = gzfwrite(contents.data(), 1, contents.size(), file);
    return gzclose(file) == Z_OK && written == contents.size();
  });
}

static bool addMember(zipFile archive, const ZipMember &member) {
  zip_fileinfo info{};
  info.tmz_date.tm_mday = 1; // The format's first day, so that files repeat.
  if (zipOpenNewFileInZip64(archive, member.name.c_str(), &info, nullptr, 0,
                            nullptr, 0, nullptr, /*method=*/0, /*level=*/0,
                            member.contents.size() >= UINT32_MAX) != ZIP_OK)
    return false;
  for (StringRef rest = member.contents; !rest.empty();
       rest = rest.substr(kBytesPerStep))
    if (zipWriteInFileInZip(archive, rest.data(),
                            std::min(rest.size(), kBytesPerStep)) != ZIP_OK)
      return false;
  return zipCloseFileInZip(archive) == ZIP_OK;
}

Error mlir::raddle::writeZip(raw_ostream &os, ArrayRef<ZipMember> members) {
  return writeThroughFile(os, [&](const char *path) {
    zipFile archive = zipOpen64(path, APPEND_STATUS_CREATE);
    bool isWhole = all_of(members, [&](const ZipMember &member) {
      return addMember(archive, member);
    });
    return zipClose(archive, nullptr) == ZIP_OK && isWhole;
  });
}

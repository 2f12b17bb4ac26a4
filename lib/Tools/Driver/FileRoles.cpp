#include "FileRoles.h"

#include "FileFormat.h"
#include "OutputFiles.h"
#include "raddle/Core/Support/Process.h"
#include "raddle/Output/Library/Library.h"
#include "llvm/Support/Path.h"

#include <unistd.h>

using namespace mlir;
using namespace mlir::raddle;
namespace fs = llvm::sys::fs;
using enum FileFormat;

namespace {
struct NamedFile {
  /// As in "the program 'm.mlir'".
  std::string description;
  /// The same for all names of one file. Empty for a device such as /dev/null,
  /// which any number may share, and for a program that comes as a stream.
  std::string identity;
  /// Only an array has one.
  std::optional<FileFormat> format;
};

/// The formats that an output can have.
struct Choices {
  SmallVector<FileFormat> formats;
  StringRef suffixes;
};
} // namespace

/// `-` stands for the descriptor `dash`, if there is one.
static std::string identify(StringRef path, std::optional<int> dash) {
  fs::file_status status;
  if (path == "-" && dash ? fs::status(*dash, status)
                          : fs::status(path, status))
    return resolvePath(path);
  if (status.type() == fs::file_type::character_file ||
      (dash == STDIN_FILENO && !fs::is_regular_file(status)))
    return {};
  fs::UniqueID id = status.getUniqueID();
  return (Twine(id.getDevice()) + ":" + Twine(id.getFile())).str();
}

static NamedFile describe(StringRef what, StringRef path,
                          std::optional<int> dash, bool isArray = false) {
  NamedFile file{(what + " '" + path + "'").str(), identify(path, dash), {}};
  if (isArray) {
    FileFormat format = getFormatOfName(path);
    file.format = format == Unnamed ? Npy : format;
  }
  return file;
}

static Choices getChoices(const Request &request, OutputRole role) {
  if (role == OutputRole::Arrays)
    return {{Npy, Npz, MatrixMarket, GzippedMatrixMarket},
            ".npy, .npz, .mtx or .mtx.gz"};
  if (role == OutputRole::Tuning)
    return {{Json, Text}, ".json"};
  if (request.emit == "shared")
    return {{SharedLibrary}, ".so, or choose another --emit"};
  if (request.emit == "cubin")
    return {{Cubin}, ".cubin"};
  if (request.emit == "ptx")
    return {{Ptx, Text}, ".ptx"};
  return {{Mlir, Bytecode, Text}, ".mlir or .mlirbc"};
}

static LogicalResult verifyName(StringRef path, const Choices &choices) {
  FileFormat format = getFormatOfName(path);
  if (format == Unnamed || llvm::is_contained(choices.formats, format))
    return success();
  return reportError("'" + path +
                     "' would not hold what its name says; name it " +
                     choices.suffixes);
}

std::string raddle::getHeaderPath(StringRef path) {
  StringRef name = llvm::sys::path::filename(path);
  return (path.drop_back(name.size()) + getLibraryStem(name) + ".h").str();
}

LogicalResult raddle::verifyFileRoles(const Request &request, OutputRole role) {
  std::vector<NamedFile> inputs = {
      describe("the program", request.file, STDIN_FILENO)};
  for (const std::string &path : request.tuningFiles)
    inputs.push_back(describe("the tuning file", path, {}));
  // New counters may replace their baseline, once they have held against it.
  if (!request.baseline.empty() && request.baseline != request.stats)
    inputs.push_back(describe("the baseline", request.baseline, {}));
  for (const std::string &path : request.inputs)
    if (fs::exists(path))
      inputs.push_back(describe("the input", path, {}, /*isArray=*/true));

  std::vector<NamedFile> outputs;
  for (const std::string &path : request.outputs) {
    outputs.push_back(describe("the output", path, STDOUT_FILENO,
                               role == OutputRole::Arrays));
    if (role == OutputRole::Code && request.emit == "shared")
      outputs.push_back(
          describe("the library's header", getHeaderPath(path), {}));
  }
  if (!request.stats.empty())
    outputs.push_back(describe("--stats", request.stats, STDOUT_FILENO));
  if (!request.roofline.empty())
    outputs.push_back(describe("--roofline", request.roofline, STDOUT_FILENO));

  llvm::StringMap<const NamedFile *> written;
  for (const NamedFile &output : outputs)
    if (auto [earlier, isNew] = written.try_emplace(output.identity, &output);
        !isNew && !output.identity.empty())
      return reportError(
          "one file is named for two outputs: " + earlier->second->description +
          " and " + output.description);
  written.erase("");
  for (const NamedFile &input : inputs)
    if (const NamedFile *output = written.lookup(input.identity);
        output && (!input.format || input.format != output->format))
      return reportError(output->description + " would replace " +
                         input.description);

  for (const std::string &path : request.outputs)
    if (failed(verifyName(path, getChoices(request, role))))
      return failure();
  if (failed(verifyName(request.roofline, {{Svg}, ".svg"})))
    return failure();
  return verifyName(request.stats, {{Json, Text}, ".json"});
}

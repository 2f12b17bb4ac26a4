#include "TuningFile.h"

#include "JsonFile.h"
#include "OutputFiles.h"
#include "mlir/AsmParser/AsmParser.h"
#include "raddle/Core/Support/Process.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace mlir::raddle;
namespace json = llvm::json;

constexpr StringLiteral kFormat = "raddle-tuning";
constexpr int64_t kVersion = 1;

static llvm::Expected<ScheduleAttr> parseSchedule(StringRef text,
                                                  MLIRContext *context) {
  std::string cause = "it is not a #raddle.schedule";
  if (!text.starts_with("#raddle.schedule<") || text.size() > 1024)
    return llvm::createStringError(cause);
  bool isFirst = true;
  ScopedDiagnosticHandler keepFirst(context, [&](Diagnostic &diagnostic) {
    if (std::exchange(isFirst, false))
      cause = diagnostic.str();
  });
  context->loadDialect<RaddleDialect>();
  if (auto schedule =
          dyn_cast_or_null<ScheduleAttr>(parseAttribute(text, context)))
    return schedule;
  return llvm::createStringError(cause);
}

static llvm::Error readKernel(const json::Value &entry, MLIRContext *context,
                              TuningFile &file) {
  json::Path::Root root("kernel");
  json::ObjectMapper fields(entry, root);
  std::string key;
  std::string schedule;
  TunedKernel kernel;
  if (!fields || !fields.map("key", key) || !fields.map("schedule", schedule) ||
      !fields.mapOptional("name", kernel.name) ||
      !fields.mapOptional("type", kernel.type) ||
      !fields.mapOptional("time_us", kernel.microseconds) ||
      !fields.mapOptional("untuned_us", kernel.untunedMicroseconds))
    return root.getError();
  if (key.size() != 16 || !llvm::all_of(key, llvm::isHexDigit))
    return llvm::createStringError("its key is not 16 hexadecimal digits");
  if (llvm::Error error =
          parseSchedule(schedule, context).moveInto(kernel.schedule))
    return llvm::createStringError("its schedule is wrong: " +
                                   llvm::toString(std::move(error)));
  if (!file.kernels.emplace(key, kernel).second)
    return llvm::createStringError("an earlier kernel has the same key");
  return llvm::Error::success();
}

FailureOr<TuningFile> TuningFile::read(StringRef path,
                                       ArrayRef<std::string> arches,
                                       MLIRContext *context) {
  auto refuse = [&](const Twine &cause) {
    return reportError("cannot use the tuning file '" + path + "': " + cause);
  };
  llvm::Expected<json::Value> value = parseJson(path);
  if (!value)
    return refuse(llvm::toString(value.takeError()));
  const json::Object *root = value->getAsObject();
  if (!root || root->getString("format") != kFormat)
    return refuse("`raddle tune` did not write it: its \"format\" is not \"" +
                  kFormat + "\"");
  int64_t version = root->getInteger("version").value_or(0);
  if (version > kVersion)
    return refuse("it has version " + Twine(version) +
                  ", and this Raddle reads up to version " + Twine(kVersion));
  std::optional<StringRef> arch = root->getString("arch");
  const json::Array *kernels = root->getArray("kernels");
  if (version < 1 || !arch || !kernels)
    return refuse("it is damaged: it needs a \"version\", an \"arch\" and "
                  "\"kernels\"");
  if (!llvm::is_contained(arches, *arch))
    return refuse("it is for " + *arch + ", not for " +
                  llvm::join(arches, " or "));

  TuningFile file{
      arch->str(), root->getString("device").value_or("").str(), {}};
  for (auto [index, entry] : llvm::enumerate(*kernels))
    if (llvm::Error error = readKernel(entry, context, file))
      return refuse("kernel " + Twine(index + 1) +
                    " is damaged: " + llvm::toString(std::move(error)));
  return file;
}

LogicalResult TuningFile::write(StringRef path) const {
  OutputFiles files;
  raw_ostream *os = files.open(path);
  if (!os)
    return failure();
  json::OStream out(*os, /*IndentSize=*/2);
  auto time = [&](StringRef name, double microseconds) {
    out.attributeBegin(name);
    out.rawValue(llvm::formatv("{0:F2}", microseconds).str());
    out.attributeEnd();
  };
  out.object([&] {
    out.attribute("format", kFormat);
    out.attribute("version", kVersion);
    out.attribute("arch", arch);
    out.attribute("device", json::fixUTF8(device));
    out.attributeArray("kernels", [&] {
      for (const auto &[key, kernel] : kernels)
        out.object([&] {
          out.attribute("key", key);
          out.attribute("name", kernel.name);
          out.attribute("type", kernel.type);
          out.attribute("schedule",
                        llvm::formatv("{0}", Attribute(kernel.schedule)).str());
          time("time_us", kernel.microseconds);
          time("untuned_us", kernel.untunedMicroseconds);
        });
    });
  });
  *os << '\n';
  return files.commit();
}

#include "Baseline.h"

#include "JsonFile.h"
#include "raddle/Core/Support/Process.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::raddle;
namespace json = llvm::json;

FailureOr<Baseline> Baseline::load(const std::string &path, StringRef arch) {
  auto refuse = [&](const Twine &why) {
    return reportError("cannot use the baseline '" + path + "': " + why);
  };
  llvm::Expected<json::Value> parsed = parseJson(path);
  if (!parsed)
    return refuse(llvm::toString(parsed.takeError()));
  const json::Object *counters = parsed->getAsObject();
  std::optional<double> floor =
      counters ? counters->getNumber("floor_us") : std::nullopt;
  if (!floor || !std::isfinite(*floor) || *floor < 0)
    return refuse("it has no floor_us; 'raddle bench --device sim --stats' "
                  "writes one");
  if (StringRef own = counters->getString("arch").value_or(arch); own != arch)
    return refuse("it is for " + own + ", and this run for " + arch);
  return Baseline{path, *floor};
}

LogicalResult Baseline::hold(const json::Object &counters,
                             unsigned percent) const {
  double now = *counters.getNumber("floor_us");
  if (now <= floor * (1 + percent / 100.0))
    return success();
  return reportError(
      llvm::formatv("the floor has grown from {0:F2} us in '{1}' to {2:F2} us, "
                    "which is more than {3}%",
                    floor, path, now, percent));
}

#include "Counters.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
namespace json = llvm::json;

json::Object raddle::collectCounters(const raddle_runtime::Device &device) {
  if (device.getDriver().isSimulator()) {
    llvm::Expected<json::Value> parsed =
        json::parse(device.getDriver().getSimulatorStats());
    if (!parsed)
      llvm::reportFatalInternalError(parsed.takeError());
    return std::move(*parsed->getAsObject());
  }
  const raddle_runtime::Counters &counters = device.getCounters();
  json::Array launches;
  for (const auto &[kernel, shape, microseconds] : counters.launches)
    launches.push_back(json::Object{{"kernel", json::fixUTF8(kernel)},
                                    {"grid", json::Array(shape.grid)},
                                    {"block", json::Array(shape.block)},
                                    {"shared_bytes", shape.sharedBytes},
                                    {"time_us", microseconds}});
  return json::Object{{"device", "gpu"},
                      {"host_to_device_bytes", counters.hostToDeviceBytes},
                      {"device_to_host_bytes", counters.deviceToHostBytes},
                      {"device_to_device_bytes", counters.deviceToDeviceBytes},
                      {"peak_device_bytes", counters.peakBytes},
                      {"leaked_device_bytes", counters.heldBytes},
                      {"launches", std::move(launches)}};
}

static std::string formatCell(const json::Value &value, bool isFraction) {
  if (std::optional<StringRef> text = value.getAsString())
    return text->str();
  if (const json::Array *sizes = value.getAsArray()) {
    int64_t product = 1;
    for (const json::Value &size : *sizes)
      product *= size.getAsInteger().value_or(1);
    return std::to_string(product);
  }
  if (isFraction)
    return llvm::formatv("{0:F2}", *value.getAsNumber());
  return llvm::formatv("{0}", value);
}

void raddle::printLaunchTable(raw_ostream &os, const json::Object &counters) {
  constexpr std::pair<StringLiteral, StringLiteral> kColumns[] = {
      {"kernel", "kernel"},
      {"grid", "blocks"},
      {"block", "threads"},
      {"shared_bytes", "shared bytes"},
      {"time_us", "time (us)"},
      {"floor_us", "floor (us)"},
      {"bound", "bound"},
      {"warp_instructions", "warp instructions"},
      {"global_load_sectors", "sectors loaded"},
      {"global_store_sectors", "sectors stored"},
      {"shared_bank_conflicts", "bank conflicts"}};
  const json::Array &launches = *counters.getArray("launches");
  if (launches.empty()) {
    os << "no kernel was launched\n";
    return;
  }
  std::vector<std::string> rows(launches.size() + 1);
  for (auto [key, title] : kColumns) {
    if (llvm::none_of(launches, [&](const json::Value &launch) {
          return launch.getAsObject()->get(key);
        }))
      continue;
    std::vector<std::string> cells = {title.str()};
    size_t width = title.size();
    for (const json::Value &launch : launches) {
      const json::Value *value = launch.getAsObject()->get(key);
      cells.push_back(value ? formatCell(*value, key.ends_with("_us")) : "-");
      width = std::max(width, cells.back().size());
    }
    for (auto [row, cell] : llvm::zip_equal(rows, cells)) {
      std::string padding(width - cell.size(), ' ');
      row += row.empty() ? cell + padding : padding.append("  ").append(cell);
    }
  }
  for (const std::string &row : rows)
    os << row << '\n';
}

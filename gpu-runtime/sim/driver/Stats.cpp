//===- Stats.cpp - The counters of the whole process ----------------------===//
//
// The only strings are PTX names and opcodes, which need no JSON escapes.
//
//===----------------------------------------------------------------------===//

#include "driver/Stats.h"

#include "floor/Rates.h"

#include <charconv>

namespace raddle::sim {

template <typename Value>
static std::string field(std::string_view name, const Value &value) {
  return concat('"', name, "\": ", value);
}

static std::string quoted(std::string_view text) {
  return concat('"', text, '"');
}
static std::string list(const Dim3 &dim) {
  return concat("[", dim[0], ", ", dim[1], ", ", dim[2], "]");
}

static std::string object(const std::vector<std::string> &fields,
                          const std::string &indent) {
  std::string text = "{";
  for (const std::string &one : fields)
    text += concat(text.size() == 1 ? "\n" : ",\n", indent, "  ", one);
  return text + "\n" + indent + "}";
}

void Stats::record(const Launch &launch) {
  const Counters &counters = launch.counters;
  std::map<std::string_view, uint64_t> byOpcode;
  uint64_t total = 0;
  for (const Instruction &instruction : launch.kernel.instructions) {
    if (uint64_t count = counters.issued[instruction.index]) {
      byOpcode[instruction.source->opcode] += count;
      total += count;
    }
  }
  std::vector<std::string> opcodes;
  opcodes.reserve(byOpcode.size());
  for (auto [opcode, count] : byOpcode)
    opcodes.push_back(field(opcode, count));
  std::vector<std::string> &fields = launches.emplace_back(
      std::vector{field("kernel", quoted(launch.kernel.source().name)),
                  field("grid", list(launch.shape.grid)),
                  field("block", list(launch.shape.block)),
                  field("shared_bytes", launch.kernel.staticSharedBytes +
                                            launch.shape.dynamicSharedBytes),
                  field("warp_instructions", total),
                  field("longest_warp_instructions", counters.longestWarp),
                  field("divergent_branches", counters.divergentBranches),
                  field("global_load_bytes", counters.globalLoadBytes),
                  field("global_store_bytes", counters.globalStoreBytes),
                  field("global_load_sectors", counters.globalLoadSectors),
                  field("global_store_sectors", counters.globalStoreSectors)});
  // A dry run finds no address in shared or local memory.
  if (launch.isDry) {
    fields.push_back(field("sampled", "true"));
    isSampled = true;
  } else {
    fields.push_back(field("shared_bank_conflicts", counters.bankConflicts));
    fields.push_back(field("local_bytes", counters.localBytes));
  }
  fields.push_back(field("opcodes", object(opcodes, "    ")));
  if (launch.notesUsage)
    floors.add(launch);
}

/// Unlike a stream, this ignores the host program's locale.
static std::string decimal(double value) {
  std::array<char, 64> text{};
  return {text.data(), std::to_chars(text.begin(), text.end(), value,
                                     std::chars_format::fixed, 3)
                           .ptr};
}

static void addFields(std::vector<std::string> &fields, const Floor &floor) {
  fields.insert(fields.end(),
                {field("floor_us", decimal(floor.total())),
                 field("bound", quoted(floor.bound())),
                 field("tensor_us", decimal(floor.tensor)),
                 field("issue_us", decimal(floor.issue)),
                 field("dram_us", decimal(floor.dram)),
                 field("l2_us", decimal(floor.l2)),
                 field("flops", static_cast<uint64_t>(floor.flops)),
                 field("dram_bytes", floor.dramBytes)});
}

static std::string describeRoofs(const Chip &chip) {
  const Rates &rates = ratesOf(chip);
  const double fma = 2 * rates.fmaLanes * rates.gigahertz / 1e3;
  return object({field("tensor_tflops",
                       decimal(rates.tensorTeraflops * chip.multiprocessors)),
                 field("fma_tflops", decimal(fma * chip.multiprocessors)),
                 field("dram_tb_per_s", decimal(rates.dramTerabytes))},
                "  ");
}

std::string Stats::toJson(const Chip &chip, uint64_t poolKeptBytes) const {
  const std::vector<Floor> found = floors.find(chip);
  const size_t firstWithFloor = launches.size() - found.size();
  std::string listed;
  double total = 0;
  for (size_t index = 0; index < launches.size(); ++index) {
    std::vector<std::string> fields = launches[index];
    if (index >= firstWithFloor) {
      addFields(fields, found[index - firstWithFloor]);
      total += found[index - firstWithFloor].total();
    }
    listed += (index == 0 ? "" : ", ") + object(fields, "  ");
  }

  std::vector fields = {field("device", quoted("sim")),
                        field("arch", quoted(chip.name)),
                        field("host_to_device_bytes", hostToDeviceBytes),
                        field("device_to_host_bytes", deviceToHostBytes),
                        field("device_to_device_bytes", deviceToDeviceBytes),
                        field("peak_device_bytes", peakBytes),
                        field("leaked_device_bytes", liveBytes),
                        field("stack_bytes", stackBytes),
                        field("pool_kept_bytes", poolKeptBytes),
                        field("graph_launches", graphLaunches)};
  if (findsFloors)
    fields.insert(fields.end(), {field("floor_us", decimal(total)),
                                 field("sampled", isSampled ? "true" : "false"),
                                 field("roofs", describeRoofs(chip))});
  fields.push_back(field("launches", "[" + listed + "]"));
  return object(fields, "") + "\n";
}

} // namespace raddle::sim

#include "raddle/Core/Schedule/Cost.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::raddle;

/// Of a rate in tera-units a second.
constexpr double kPerMicrosecond = 1e6;
constexpr double kRegisterFile = 65536;
constexpr double kResidentBlocks = 32;
/// How much of the lesser terms the greatest fails to hide.
constexpr double kExposed = 0.1;
/// Two equal terms that hinder each other take 2^(1 / kNorm) times as long.
constexpr double kNorm = 8;

double raddle::getTensorTime(const Chip &chip, double flops) {
  return flops * static_cast<double>(chip.multiprocessors) /
         chip.rates.tensorTeraflops / kPerMicrosecond;
}

double raddle::getMoveTime(const Chip &chip, double bytes) {
  return bytes / chip.rates.dramTerabytes / kPerMicrosecond;
}

double raddle::getIssueTime(const Chip &chip, double instructions) {
  return instructions / kWarpSize / kIssuedPerCycle /
         static_cast<double>(chip.multiprocessors) / getCycles(chip);
}

double raddle::countHiddenInstructions(const Chip &chip) {
  return std::ceil(getMoveTime(chip, 1) / getIssueTime(chip, 1));
}

Cost Cost::of(const Grid &grid, const Chip &chip) {
  const Rates &rates = chip.rates;
  auto multiprocessors = static_cast<double>(chip.multiprocessors);
  auto warps = static_cast<double>(grid.warps);
  double threads = warps * kWarpSize;
  // The busiest multiprocessor's blocks, and how many it holds at a time.
  double blocks = std::ceil(grid.blocks / multiprocessors);
  double resident = std::max(
      1.0,
      std::floor(std::min({kResidentBlocks,
                           static_cast<double>(chip.residentThreads) / threads,
                           kRegisterFile / grid.registers / threads,
                           static_cast<double>(chip.sharedBytes) /
                               static_cast<double>(grid.sharedBytes + 1)})));
  double cycles = getCycles(chip);

  Cost cost{.launches = 1, .waves = std::max(blocks / resident, 1.0)};
  cost.tensor = blocks * getTensorTime(chip, grid.tensorFlops);
  cost.issue = blocks *
               std::max(warps * grid.instructions / kIssuedPerCycle,
                        grid.fmas / rates.fmaLanes) /
               cycles;
  cost.l2 = grid.fetchedBytes *
            std::max(blocks / kFetchedPerCycle / cycles,
                     grid.blocks / rates.l2Terabytes / kPerMicrosecond);
  double lines = blocks * grid.lines / cycles;
  cost.l2 = std::max(cost.l2, lines);
  cost.dram = getMoveTime(chip, grid.dramBytes);
  // The warps of a block wait together, and then issue together.
  cost.latency =
      cost.waves *
      (grid.trips * kMemoryLatency +
       grid.instructions * std::max(1.0, warps / kIssuedPerCycle) / cycles);
  if (grid.microseconds != 0)
    cost.latency = cost.waves * grid.microseconds;
  double most =
      std::max({cost.tensor, cost.issue, cost.l2, cost.dram, cost.latency});
  cost.total = kLaunchTime + most +
               kExposed * (cost.tensor + cost.issue + cost.l2 + cost.dram +
                           cost.latency - most);
  // Warps that multiply also read their own operands. When both units are
  // nearly full, each keeps the other waiting.
  if (grid.tensorFlops + grid.fmas > 0) {
    double products = std::max(cost.tensor, cost.issue);
    cost.total += std::pow(std::pow(products, kNorm) + std::pow(lines, kNorm),
                           1 / kNorm) -
                  std::max(products, lines);
  }
  return cost;
}

Cost &Cost::operator+=(const Cost &other) {
  launches += other.launches;
  for (double Cost::*term :
       {&Cost::waves, &Cost::tensor, &Cost::issue, &Cost::l2, &Cost::dram,
        &Cost::latency, &Cost::total})
    this->*term += other.*term;
  return *this;
}

void Cost::print(raw_ostream &os) const {
  os << llvm::formatv(
      "{0:F1} us in {1} launch{2} and {3:F1} waves: tensor "
      "{4:F1}, issue {5:F1}, caches {6:F1}, DRAM {7:F1}, latency "
      "{8:F1}",
      total, launches, launches == 1 ? "" : "es", waves, tensor, issue, l2,
      dram, latency);
}

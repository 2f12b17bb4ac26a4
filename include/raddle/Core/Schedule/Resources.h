// The one estimator of the shared memory and the registers that a block needs.
// Fusion, the heuristics, the limits and the tiler all ask it.

#ifndef RADDLE_CORE_SCHEDULE_RESOURCES_H
#define RADDLE_CORE_SCHEDULE_RESOURCES_H

#include "raddle/Core/Schedule/Choice.h"

namespace mlir::raddle {

/// The instruction that multiplies the product's operands on a route. Null on
/// FMAs, and where the chip has none.
const MmaInstruction *findInstruction(const Chip &chip, Route route,
                                      const Product &product);

/// How many shared buffers the operand's tiles take turns in. None if it stays
/// in registers.
int64_t countBuffers(const Choice &choice, const Products &products,
                     const ProductOperand &operand);

/// The operand of attention's scores whose staged tile serves for this one too.
const ProductOperand *findTwin(const Choice &choice, const Products &products,
                               const ProductOperand &operand);

/// A load of an operand that is widened in the registers of its product.
struct Feed {
  /// With grains that divide the tile.
  PackedLoad packed;
  /// Of one step.
  int64_t bytes;
  /// Whether it passes through shared memory. A few scales do not.
  bool isStaged;
};

/// None if the operand is staged as it is multiplied.
SmallVector<Feed> planFeeds(const Choice &choice, const Products &products,
                            const ProductOperand &operand);

/// Along the right operand: what each block of a cluster's parts finishes.
int64_t getShareWidth(const Choice &choice);

/// How an epilogue on `wgmma` goes through that, beside the sums in registers.
struct Slicing {
  int64_t width;
  /// Whether a slice's inputs are loaded while the one before is computed.
  bool loadsAhead = false;
  /// Whether the slices are the trips of a loop.
  bool isLoop = false;
  /// Whether even the narrowest slice lacks registers.
  bool spills = false;

  static Slicing plan(const Choice &choice, const Products &products);
};

/// The different values that a thread has of a result whose rows and columns
/// have these grains.
int64_t countDistinct(const Choice &choice, Grains grains);

/// How many multiprocessors the choice's clusters can fill.
int64_t countUsableMultiprocessors(const Choice &choice, const Chip &chip);

struct Resources {
  /// The shared memory of the operands' buffers, of their barriers, and of the
  /// sums of a part.
  int64_t operandBytes = 0;
  /// What a result takes beside those, if it leaves through shared memory.
  int64_t resultBytes = 0;
  /// What a layout conversion in the epilogue takes in their place.
  int64_t conversionBytes = 0;
  /// What a thread holds of the tile or of the accumulators, and the most that
  /// its registers have room for.
  int64_t heldElements = 0, maxHeldElements = 0;

  /// Whether attention has room for one tile's weights beside the next's
  /// scores.
  bool canOverlap = false;

  static Resources estimate(const Choice &choice, Formula &formula,
                            const Chip &chip);

  /// The least that the block needs.
  int64_t getSharedBytes() const {
    return std::max(operandBytes, conversionBytes);
  }
  int64_t getSpareBytes(const Chip &chip) const {
    return chip.sharedBytes - operandBytes;
  }
  bool hasRoomForResult(const Chip &chip) const {
    return resultBytes <= getSpareBytes(chip);
  }
};

/// What a main loop needs beside the elements that it holds.
constexpr int64_t kOtherRegisters = 32;

/// The registers of each thread under warp specialisation.
struct RegisterBudget {
  int64_t consumer, producer;

  /// A producer keeps more if all of its threads compute addresses, and
  /// the least beside consumers that are crowded, as attention's are.
  static RegisterBudget plan(int64_t consumerWarps, bool byThreads,
                             bool isCrowded = false);
};

} // namespace mlir::raddle

#endif // RADDLE_CORE_SCHEDULE_RESOURCES_H

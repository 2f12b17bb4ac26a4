// The values of one thread, while a launch is being rewritten.
//
// Positions and masks stay symbolic until an instruction needs them. Then it is
// plain which elements are neighbours in memory and share a predicate.

#ifndef RADDLE_LIB_STAGES_DISTRIBUTED_THREAD_H
#define RADDLE_LIB_STAGES_DISTRIBUTED_THREAD_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "raddle/Core/Index/PolyEmitter.h"
#include "raddle/Core/Layout/Layout.h"

#include <variant>

namespace mlir::raddle {

/// All of `bounds` and `flags` hold.
struct Predicate {
  Bounds bounds;
  SmallVector<Value, 1> flags = {};

  void intersect(const Predicate &other);
  bool isAlways() const { return bounds.isAlways() && flags.empty(); }
  bool operator==(const Predicate &) const = default;
};

using Element = std::variant<Value, Poly, Predicate>;
/// A thread's part of a tile, by register.
using Registers = std::vector<Element>;

class Thread {
public:
  /// Builds at the end of the launch's body.
  Thread(gpu::LaunchOp launch, int64_t indexBits);

  Poly toPosition(const Element &element);
  static Predicate toPredicate(const Element &element);
  Value toValue(const Element &element);
  SmallVector<Value> toValues(ArrayRef<Element> elements);
  /// A value from the host, or a constant.
  Element import(Value value);
  /// A position that is only known at run time.
  Poly addLeaf(Value value, Interval range = {});

  /// What this thread adds to its registers' coordinates along `dim`.
  Poly getCoordinate(const Layout &layout, unsigned dim);
  /// Which of the layout's groups of warps the thread is in.
  Poly getGroup(const Layout &layout);
  /// Whether no thread of a lower number holds the same elements.
  Predicate isFirstCopy(const Layout &layout);
  /// `map` of the thread's number, exclusive-or `flipped`.
  Poly mapThreadBits(const LinearMap &map, uint32_t flipped);

  /// `base + position * scale`. The sum is shared by all that differ only in
  /// their constant.
  Value getPointer(Value base, const Poly &position, int64_t scale);
  /// Of a global buffer, on the host.
  Value getBase(Value buffer);
  /// Splits the address of `buffer[position]` into a pointer and an immediate.
  std::pair<Value, int64_t> getAddress(Value buffer, const Poly &position);

  /// Builds `body` in `block`, which is the body of a loop or a conditional.
  void inRegion(Block *block, bool isLoop, function_ref<void()> body);
  bool isInRole() const { return barrier.first != 0; }
  bool isInLoop() const { return loopDepth != 0; }
  void ifThen(const Predicate &condition, function_ref<void()> body);

  /// Builds `body` for some of the block's warps, which number their threads
  /// from 0 and have the barrier `number` to themselves.
  void inRole(int64_t firstWarp, int64_t warps, int64_t number,
              function_ref<void()> body);
  /// Waits for the threads that run the same code.
  void synchronize();
  /// Must precede any use of global memory, if the launch starts early.
  void awaitEarlierLaunch();

  /// In the block.
  Value getId() const { return threadId; }
  Value getConstant(int64_t value, Type type);
  Value castInteger(Value value, Type type);

  ImplicitLocOpBuilder b;
  /// Builds in front of the launch.
  ImplicitLocOpBuilder host;
  IndexSpace space;
  /// The type of positions.
  const Type indexType;

private:
  Poly addLazyLeaf(Interval range, unsigned tags, std::function<Value()> emit);
  Value divideByHostValue(const IndexSpace::Atom &quotient);

  gpu::LaunchOp launch;
  ImplicitLocOpBuilder entry;
  PolyEmitter positions, hostPositions;
  Value threadId;
  /// What layouts read.
  Value idInRole;
  /// The role's barrier and its threads. Outside the roles, 0 and 0.
  std::pair<int64_t, int64_t> barrier = {};
  unsigned loopDepth = 0;
  std::map<AtomId, std::function<Value()>> leafEmitters;
  std::map<AtomId, Value> hostLeaves;
  DenseMap<Value, Poly> leaves;
  DenseMap<Value, Value> hostPointers;
  DenseMap<std::pair<Type, int64_t>, Value> constants;
  std::map<std::pair<SmallVector<uint32_t, 8>, uint32_t>, Poly> threadBits;
  std::map<std::pair<size_t, int64_t>, Poly> groups;
  std::map<Poly, std::pair<Value, Value>> reciprocals;
  ScopedCache<std::pair<const void *, Poly>> pointers;
};

/// Whether the op that gives an index shows that.
bool isNonNegative(Value value);

/// The address of a global buffer's memory, computed on the host.
Value getDevicePointer(ImplicitLocOpBuilder &host, Value buffer);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_DISTRIBUTED_THREAD_H

#include "raddle/Core/Sparse/Format.h"

#include "mlir/Dialect/SparseTensor/IR/SparseTensor.h"
#include "llvm/Support/FormatVariadic.h"

#include <unistd.h>

#include <numeric>

using namespace mlir;
using namespace mlir::raddle;
using sparse_tensor::getSparseTensorEncoding;

bool raddle::isSparse(Type type) {
  return isa<RankedTensorType>(type) && getSparseTensorEncoding(type);
}

bool raddle::touchesSparse(Operation *op) {
  return llvm::any_of(op->getOperandTypes(), isSparse) ||
         llvm::any_of(op->getResultTypes(), isSparse);
}

bool raddle::usesSparse(Operation *root) {
  auto find = [](Operation *op) {
    auto function = dyn_cast<FunctionOpInterface>(op);
    return WalkResult(failure(
        touchesSparse(op) ||
        isa_and_present<sparse_tensor::SparseTensorDialect>(op->getDialect()) ||
        (function && llvm::any_of(function.getArgumentTypes(), isSparse))));
  };
  return root->walk(find).wasInterrupted();
}

int64_t raddle::getLargestIndex(Type type) {
  return type.isIndex() || type.isInteger(64)
             ? INT64_MAX
             : (int64_t{1} << type.getIntOrFloatBitWidth()) - 1;
}

static std::optional<Key> getKey(AffineExpr level) {
  if (auto dim = dyn_cast<AffineDimExpr>(level))
    return Key{dim.getPosition()};
  auto split = dyn_cast<AffineBinaryOpExpr>(level);
  auto dim = split ? dyn_cast<AffineDimExpr>(split.getLHS()) : nullptr;
  auto block = split ? dyn_cast<AffineConstantExpr>(split.getRHS()) : nullptr;
  if (dim && block && level.getKind() == AffineExprKind::FloorDiv)
    return Key{dim.getPosition(), block.getValue()};
  if (dim && block && level.getKind() == AffineExprKind::Mod)
    return Key{dim.getPosition(), 1, block.getValue()};
  return std::nullopt;
}

static AffineMap getLevelMap(RankedTensorType type) {
  AffineMap map = getSparseTensorEncoding(type).getDimToLvl();
  return map ? map
             : AffineMap::getMultiDimIdentityMap(type.getRank(),
                                                 type.getContext());
}

StringRef Format::findObstacle(RankedTensorType type) {
  auto encoding = getSparseTensorEncoding(type);
  if (encoding.isSlice())
    return "it is a slice";
  if (encoding.getExplicitVal())
    return "it has an explicitVal";
  for (sparse_tensor::LevelType level : encoding.getLvlTypes())
    if (!isDenseLT(level) && !isCompressedLT(level) && !isSingletonLT(level))
      return "a level is not dense, compressed or singleton";
  if (!llvm::all_of(getLevelMap(type).getResults(),
                    [](AffineExpr level) { return getKey(level).has_value(); }))
    return "a level is not a dimension, or a floordiv or mod of one";

  Format format(type);
  for (auto [dim, size] : llvm::enumerate(type.getShape())) {
    SmallVector<Key> parts = format.getKeys();
    llvm::erase_if(parts, [&](Key key) { return key.dim != dim; });
    auto own = static_cast<unsigned>(dim);
    int64_t block = format.getBlockSize(own);
    SmallVector<Key> split = {{own, block}, {own, 1, block}};
    if (parts != SmallVector<Key>{{own}} &&
        !std::ranges::is_permutation(parts, split))
      return "a dimension is not one level, or two with one block size";
    if (ShapedType::isStatic(size) && size % block != 0)
      return "a size is not a multiple of its block's";
  }
  return {};
}

LogicalResult Format::verify(Type sparseType, Location loc) {
  StringRef obstacle = findObstacle(cast<RankedTensorType>(sparseType));
  if (obstacle.empty())
    return success();
  return emitError(loc) << "this sparse encoding is not supported: "
                        << obstacle;
}

Format::Format(Type sparseType) : type(cast<RankedTensorType>(sparseType)) {
  auto encoding = getSparseTensorEncoding(type);
  for (auto [level, expr] :
       llvm::zip(encoding.getLvlTypes(), getLevelMap(type).getResults())) {
    Level::Kind kind = isDenseLT(level) ? Level::Dense : Level::Compressed;
    levels.push_back(
        {isSingletonLT(level) ? Level::Singleton : kind, *getKey(expr)});
  }
  positionType = encoding.getPosElemType();
  coordinateType = encoding.getCrdElemType();
}

SmallVector<Key> Format::getKeys() const {
  return llvm::map_to_vector(levels, [](Level level) { return level.key; });
}

int64_t Format::getBlockSize(unsigned dim) const {
  for (Level level : levels)
    if (level.key.dim == dim && level.key.modulus != 0)
      return level.key.modulus;
  return 1;
}

size_t Format::skipSingletons(size_t level) const {
  do
    ++level;
  while (level < levels.size() && levels[level].kind == Level::Singleton);
  return level;
}

SmallVector<Type> Format::getArrayTypes() const {
  SmallVector<Type> types;
  auto add = [&](Type element) {
    types.push_back(RankedTensorType::get(ShapedType::kDynamic, element));
  };
  for (Level level : levels) {
    if (level.kind == Level::Compressed)
      add(positionType);
    if (level.kind != Level::Dense)
      add(coordinateType);
  }
  add(type.getElementType());
  return types;
}

SmallVector<Type> Format::getFlatTypes() const {
  SmallVector<Type> types = getArrayTypes();
  types.append(levels.size(), IndexType::get(type.getContext()));
  return types;
}

//===----------------------------------------------------------------------===//
// In host memory
//===----------------------------------------------------------------------===//

static llvm::Error verifyWidth(ArrayRef<int64_t> array, Type type,
                               StringRef what, size_t level) {
  int64_t largest = array.empty() ? 0 : *llvm::max_element(array);
  if (largest <= getLargestIndex(type))
    return llvm::Error::success();
  return llvm::createStringError(llvm::formatv(
      "the {0} of level {1} reach {2}, which does not fit in {3} bits", what,
      level, largest, type.getIntOrFloatBitWidth()));
}

llvm::Expected<PackedEntries>
Format::pack(ArrayRef<int64_t> shape, ArrayRef<int64_t> coordinates) const {
  for (auto [dim, size] : llvm::enumerate(shape))
    if (size % getBlockSize(dim) != 0)
      return llvm::createStringError(llvm::formatv(
          "dimension {0} has size {1}, which is no multiple of the block's {2}",
          dim, size, getBlockSize(dim)));
  auto keyOf = [&](int64_t entry, size_t level) {
    Key key = levels[level].key;
    int64_t value = coordinates[(entry * shape.size()) + key.dim];
    if (key.divisor != 1)
      value /= key.divisor;
    return key.modulus != 0 ? value % key.modulus : value;
  };
  auto precedes = [&](int64_t lhs, int64_t rhs, size_t depth) {
    for (size_t level = 0; level < depth; ++level)
      if (int64_t gap = keyOf(lhs, level) - keyOf(rhs, level))
        return gap < 0;
    return false;
  };
  std::vector<int64_t> order(coordinates.size() / shape.size());
  std::iota(order.begin(), order.end(), 0);
  auto isBefore = [&](int64_t lhs, int64_t rhs) {
    return precedes(lhs, rhs, levels.size());
  };
  if (!llvm::is_sorted(order, isBefore))
    llvm::sort(order, isBefore);

  int64_t mostSlots = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 32;
  PackedEntries packed;
  packed.slotOfEntry.resize(order.size());
  for (auto [number, level] : llvm::enumerate(levels)) {
    int64_t size = level.key.modulus != 0
                       ? level.key.modulus
                       : shape[level.key.dim] / level.key.divisor;
    packed.pattern.levelSizes.push_back(size);
    if (level.kind == Level::Dense) {
      if (llvm::MulOverflow(packed.slots, size, packed.slots) ||
          packed.slots > mostSlots)
        return llvm::createStringError(llvm::formatv(
            "its dense level {0} is too large for this machine's memory",
            number));
      for (auto [entry, slot] : llvm::enumerate(packed.slotOfEntry))
        slot = (slot * size) + keyOf(entry, number);
      continue;
    }
    if (level.kind == Level::Compressed) {
      std::vector<int64_t> positions(packed.slots + 1);
      size_t depth = skipSingletons(number);
      packed.slots = 0;
      for (auto [rank, entry] : llvm::enumerate(order)) {
        if (rank == 0 || precedes(order[rank - 1], entry, depth)) {
          ++positions[packed.slotOfEntry[entry] + 1];
          ++packed.slots;
        }
        packed.slotOfEntry[entry] = packed.slots - 1;
      }
      std::partial_sum(positions.begin(), positions.end(), positions.begin());
      if (auto error =
              verifyWidth(positions, positionType, "positions", number))
        return error;
      packed.pattern.arrays.push_back(std::move(positions));
    }
    std::vector<int64_t> &held =
        packed.pattern.arrays.emplace_back(packed.slots);
    for (auto [entry, slot] : llvm::enumerate(packed.slotOfEntry))
      held[slot] = keyOf(entry, number);
    if (auto error = verifyWidth(held, coordinateType, "coordinates", number))
      return error;
  }
  return packed;
}

SmallVector<int64_t> Format::getShape(const HostPattern &pattern) const {
  SmallVector<int64_t> shape(type.getRank(), 1);
  for (auto [level, size] : llvm::zip_equal(levels, pattern.levelSizes))
    shape[level.key.dim] *= size;
  return shape;
}

void Format::forEachEntry(
    const HostPattern &pattern,
    function_ref<void(ArrayRef<int64_t>, int64_t)> visit) const {
  SmallVector<int64_t> at(type.getRank());
  auto descend = [&](auto &self, size_t number, size_t array,
                     int64_t parent) -> void {
    if (number == levels.size())
      return visit(at, parent);
    Level level = levels[number];
    int64_t first = parent;
    int64_t end = parent + 1;
    if (level.kind == Level::Dense) {
      first *= pattern.levelSizes[number];
      end *= pattern.levelSizes[number];
    } else if (level.kind == Level::Compressed) {
      first = pattern.arrays[array][first];
      end = pattern.arrays[array++][end];
    }
    bool isDense = level.kind == Level::Dense;
    for (int64_t slot = first; slot < end; ++slot) {
      int64_t offset = level.key.divisor *
                       (isDense ? slot - first : pattern.arrays[array][slot]);
      at[level.key.dim] += offset;
      self(self, number + 1, isDense ? array : array + 1, slot);
      at[level.key.dim] -= offset;
    }
  };
  descend(descend, 0, 0, 0);
}

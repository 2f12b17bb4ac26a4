#include "ProductTiler.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "raddle/Core/Schedule/Resources.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::raddle;

/// A part of a split-K has at least this many steps.
constexpr int64_t kLeastSteps = 4;

ProductTiler::ProductTiler(TileEmitter &emitter)
    : emitter(emitter), formula(emitter.formula), b(emitter.b),
      schedule(emitter.schedule), accesses(formula),
      products(*Products::match(formula)),
      instruction(getInstruction(products.list.back())) {}

const MmaInstruction *
ProductTiler::getInstruction(const Product &product) const {
  return findInstruction(emitter.chip, schedule.getRoute(), product);
}

void ProductTiler::asMap(ArrayRef<int64_t> tile, function_ref<void()> body) {
  Choice map{Route::Map, llvm::to_vector<4>(tile)};
  llvm::SaveAndRestore restore(
      emitter.schedule, map.toAttr(b.getContext(), schedule.getIndexBits()));
  body();
}

//===----------------------------------------------------------------------===//
// Operands
//===----------------------------------------------------------------------===//

ProductTiler::Source ProductTiler::describe(const ProductOperand &operand) {
  Coalescing coalescing = accesses.coalesce(operand);
  return {operand, coalescing, getExtent(coalescing.axis)};
}

bool ProductTiler::transposes(const ProductOperand &operand) const {
  return llvm::all_of(products.list, [&](const Product &product) {
    const MmaInstruction *own = getInstruction(product);
    return !own || own->transposes ||
           (operand != product.lhs && operand != product.rhs);
  });
}

/// A cluster's last block may lie wholly past the rows.
Window ProductTiler::getWindow(Axis axis, const Poly &tile, unsigned dim,
                               const Poly &extent) {
  Window window = Window::ofTile(tile, getSize(axis), dim, extent);
  if (axis == Row && !extent.isMultipleOf(window.size * schedule.getCluster()))
    window.limit = extent;
  return window;
}

ProductTiler::BoxOperands ProductTiler::locate(const Box &box,
                                               const Tiles &tiles) {
  std::map<AtomId, Poly> corner;
  for (Axis axis : box.axes)
    corner[*formula.domain->getPosition(axis).asAtom()] =
        tiles[axis] * getSize(axis);
  BoxOperands operands;
  operands.offset = emitter.emitOnHost(box.offset);
  for (const Box::Dim &dim : box.dims) {
    operands.origin.push_back(
        emitter.emit(formula.space.substitute(dim.coordinate, corner)));
    operands.sizes.push_back(emitter.emitOnHost(dim.size));
    operands.strides.push_back(emitter.emitOnHost(dim.stride));
  }
  return operands;
}

int64_t ProductTiler::countBuffers(const ProductOperand &operand) const {
  return raddle::countBuffers(Choice::of(schedule), products, operand);
}

ProductTiler::OperandTile ProductTiler::stage(const ProductOperand &operand,
                                              Value tile, unsigned inner) {
  auto type = cast<VectorType>(tile.getType());
  auto space =
      gpu::AddressSpaceAttr::get(b.getContext(), gpu::AddressSpace::Workgroup);
  Value buffer = bufferization::AllocTensorOp::create(
      b, RankedTensorType::get(type.getShape(), type.getElementType(), space),
      ValueRange());
  return {WriteSharedOp::create(b, buffer.getType(), tile, buffer,
                                countBuffers(operand), inner)
              .getResult(),
          operand.isUnsigned};
}

ProductTiler::OperandTile ProductTiler::stage(const Source &source,
                                              const Tiles &tiles) {
  const ProductOperand &operand = source.operand;
  Type type = operand.node->type;
  // TMA's coordinates have 32 bits, and it does not transpose.
  std::optional<Box> box;
  if (isAsync() && schedule.getIndexBits() == 32 &&
      (transposes(operand) || source.coalescing.axis == operand.along))
    box = accesses.findBox(operand);

  Value tile = emitter.scoped([&]() -> Value {
    for (Axis axis : {operand.across, operand.along})
      emitter.setWindow(axis, getWindow(axis, tiles[axis], operand.getDim(axis),
                                        axis == source.coalescing.axis
                                            ? source.coalescedExtent
                                            : getExtent(axis)));
    // Both operands must be zero past K: a NaN times zero is not.
    if (!box)
      return emitter.anchor(emitter.emitFilled(operand.node, operand.getAxes(),
                                               operand.along,
                                               b.getZeroAttr(type)),
                            source.coalescing);
    auto [origin, offset, sizes, strides] = locate(*box, tiles);
    return ReadBoxOp::create(
        b, operand.node->loc, emitter.getTileType(operand.getAxes(), type),
        emitter.flatten(operand.node->value), origin, offset, sizes, strides,
        box->across, operand.getDim(box->axes[0]),
        /*multicast=*/schedule.getCluster() > 1 && operand.across == Column);
  });
  return stage(operand, tile,
               operand.getDim(transposes(operand) ? source.coalescing.axis
                                                  : operand.along));
}

Value ProductTiler::readSlice(Value tile, unsigned kDim, int64_t start,
                              int64_t length) {
  auto whole = cast<ShapedType>(tile.getType());
  SmallVector<int64_t> shape(whole.getShape());
  shape[kDim] = length;
  Value slice = tile;
  if (isa<TensorType>(whole)) {
    SmallVector<Value> origin(2, emitter.emit(Poly(0)));
    origin[kDim] = emitter.emit(Poly(start));
    slice = vector::TransferReadOp::create(
        b, VectorType::get(shape, whole.getElementType()), tile, origin,
        std::nullopt, ArrayRef{true, true});
  } else if (shape != whole.getShape()) {
    SmallVector<int64_t> origin(2);
    origin[kDim] = start;
    slice = vector::ExtractStridedSliceOp::create(b, slice, origin, shape,
                                                  ArrayRef<int64_t>{1, 1});
  }
  return slice;
}

Value ProductTiler::widen(Value slice, Type type, bool isUnsigned) {
  VectorType wide = cast<VectorType>(slice.getType()).clone(type);
  if (slice.getType() == wide)
    return slice;
  if (isa<FloatType>(type))
    return arith::ExtFOp::create(b, wide, slice);
  if (isUnsigned)
    return arith::ExtUIOp::create(b, wide, slice);
  return arith::ExtSIOp::create(b, wide, slice);
}

/// In slices of K, so that few operand registers are live at a time. An
/// asynchronous instruction needs none.
Value ProductTiler::multiply(const Product &product, OperandTile lhs,
                             OperandTile rhs, Value acc) {
  const MmaInstruction *own = getInstruction(product);
  auto onTensorCores = [&](Value left, Value right) -> Value {
    return MmaOp::create(b, acc.getType(), own->name, left, right, acc,
                         lhs.isUnsigned, rhs.isUnsigned);
  };
  if (isAsync())
    return onTensorCores(lhs.tile, rhs.tile);

  Type type = product.node->type;
  int64_t step =
      own ? kInstructionKBytes / getStorageBytes(product.rhs.node->type)
          : kMaxAccessBytes / getStorageBytes(type);
  AffineExpr m, n, k;
  bindDims(b.getContext(), m, n, k);
  using vector::IteratorType;
  for (int64_t start = 0; start < getSize(product.lhs.along); start += step) {
    Value left = readSlice(lhs.tile, 1, start, step);
    if (own) {
      acc = onTensorCores(left, readSlice(rhs.tile, 0, start, step));
      continue;
    }
    left = widen(left, type, lhs.isUnsigned);
    Value right =
        widen(readSlice(rhs.tile, 0, start, step), type, rhs.isUnsigned);
    acc = vector::ContractionOp::create(
        b, left, right, acc,
        ArrayRef<ArrayRef<AffineExpr>>{{m, k}, {k, n}, {m, n}},
        ArrayRef{IteratorType::parallel, IteratorType::parallel,
                 IteratorType::reduction});
  }
  return acc;
}

Value ProductTiler::wait(Value acc, int64_t pending) {
  if (!isAsync())
    return acc;
  return WaitOp::create(b, acc.getType(), acc, pending).getResult(0);
}

Value ProductTiler::add(Value lhs, Value rhs) {
  return vector::makeArithReduction(b, b.getLoc(), vector::CombiningKind::ADD,
                                    lhs, rhs);
}

Value ProductTiler::getZeros(unsigned axes) {
  return emitter.splat(
      getIdentity(vector::CombiningKind::ADD, products.getRoot()->type), axes);
}

//===----------------------------------------------------------------------===//
// Blocks
//===----------------------------------------------------------------------===//

ProductTiler::Steps ProductTiler::takePart(const Steps &all, const Part &part) {
  if (part.count == 1)
    return all;
  Poly each = emitter.divideCeil(all.count, part.count);
  Value left = emitter.emit(all.count - each * part.index);
  Value count = arith::MinSIOp::create(b, left, emitter.emit(each));
  return {all.first + each * part.index, emitter.addLeaf(arith::MaxSIOp::create(
                                             b, count, emitter.emit(Poly(0))))};
}

/// Batches, and the tiles of a whole cluster along the rows and the columns.
Index ProductTiler::countAllTiles() {
  return {
      getExtent(Batch),
      emitter.divideCeil(getExtent(Row), getSize(Row) * schedule.getCluster()),
      countTiles(Column)};
}

SmallVector<Value> ProductTiler::forEachTile(const Poly &parts,
                                             ValueRange dests, TileFn body) {
  IndexSpace &space = formula.space;
  int64_t cluster = schedule.getCluster();
  Index counts = countAllTiles();
  Poly jobs = parts * product(counts);
  Poly clusters = jobs;
  if (isPersistent()) {
    ImplicitLocOpBuilder &host = emitter.host;
    Value resident = host.createOrFold<arith::CeilDivSIOp>(
        MultiprocessorsOp::create(host, host.getIndexType()),
        emitter.emitOnHost(cluster));
    clusters = emitter.addLeaf(arith::MaxSIOp::create(
        host, arith::MinSIOp::create(host, resident, emitter.emitOnHost(jobs)),
        emitter.emitOnHost(0)));
  }
  return emitter.emitBlocks(
      clusters * cluster, dests, {Column, 1},
      [&](const Poly &block, const SmallVector<Value> &outs) {
        auto runJob = [&](const Poly &job, SmallVector<Value> carried) {
          Index at = parts == 1
                         ? Index{0, job}
                         : space.delinearize(job, {parts, product(counts)});
          Tiles tiles = place(at[1], counts);
          tiles.resize(formula.domain->getNumAxes());
          tiles[Row] = tiles[Row] * cluster + space.mod(block, cluster);
          emitter.setWindow(Batch, {tiles[Batch]});
          for (Axis axis : {Row, Column})
            emitter.setWindow(axis, getWindow(axis, tiles[axis], axis - Row,
                                              getExtent(axis)));
          return body(tiles, {at[0], parts}, std::move(carried));
        };
        Poly first = space.floorDiv(block, cluster);
        if (!isPersistent())
          return runJob(first, outs);
        return emitter.emitLoop(
            emitter.divideCeil(jobs - first, clusters), outs,
            [&](const Poly &turn, SmallVector<Value> carried) {
              return runJob(first + turn * clusters, std::move(carried));
            });
      });
}

void ProductTiler::defineResults(const Accumulators &accs) {
  for (auto [product, value] :
       llvm::zip_equal(products.getResults(), conclude(accs))) {
    if (!startsAtInit())
      value = add(value, getInit(product));
    emitter.define(product.node, value);
  }
}

Value ProductTiler::getInit(const Product &product) {
  return emitter.broadcast(emitter.emit(product.node->operands[2]),
                           bitOf(Row) | bitOf(product.rhs.across));
}

/// An accumulator's own layout touches whole sectors, unless the elements are
/// narrow. Only those go through shared memory: on `wgmma` as a box, if there
/// is room beside the buffers, which the next tile is filling already.
SmallVector<Value> ProductTiler::store(const Tiles &tiles,
                                       SmallVector<Value> dests) {
  auto isNarrow = [&](Type type) { return getStorageBytes(type) < 4; };
  auto coalesce = [&](const auto &access, Type type) {
    return isNarrow(type) && !isAsync() ? accesses.coalesce(access)
                                        : std::nullopt;
  };
  emitter.coalesceLoad = [&](const Node *load) {
    return coalesce(load, load->type);
  };
  int64_t room =
      Resources::estimate(Choice::of(schedule), formula, emitter.chip)
          .getSpareBytes(emitter.chip);
  for (auto [dest, store] : llvm::zip_equal(dests, formula.stores)) {
    Type type = store.value->type;
    Value value = emitter.emit(store.value);
    int64_t bytes = getSize(Row) * getSize(Column) * getStorageBytes(type);
    std::optional<Box> box;
    if (isAsync() && schedule.getIndexBits() == 32 && isNarrow(type) &&
        bytes <= room)
      box = accesses.findBox(store);
    if (!box || getSize(box->axes[0]) * getStorageBytes(type) % 32 != 0) {
      dest = emitter.emitStore(dest, store.position, value, kResultAxes,
                               coalesce(store, type));
      continue;
    }
    room -= bytes;
    auto [origin, offset, sizes, strides] = locate(*box, tiles);
    dest = WriteBoxOp::create(
               b, dest.getType(), emitter.broadcast(value, kResultAxes), dest,
               origin, offset, sizes, strides, box->across, box->axes[0] - Row)
               .getResult();
  }
  emitter.coalesceLoad = {};
  return dests;
}

/// One launch leaves each part's sums, and a second merges them in their order.
void ProductTiler::runSplitK() {
  IndexSpace &space = formula.space;
  const Domain &domain = *formula.domain;
  Poly parts =
      emitter.countParts(product(countAllTiles()) * schedule.getCluster(),
                         space.floorDiv(countTiles(K), kLeastSteps));
  SmallVector<unsigned> accumulatorAxes = getAccumulatorAxes();
  Type type = products.getRoot()->type;
  auto getShape = [&](unsigned axes) -> Index {
    return {parts, getExtent(Batch), getExtent(Row),
            axes & bitOf(Column) ? getExtent(Column) : 1};
  };
  auto getPosition = [&](unsigned axes, const Poly &part) {
    return linearize({part, domain.getPosition(Batch), domain.getPosition(Row),
                      axes & bitOf(Column) ? domain.getPosition(Column) : 0},
                     getShape(axes));
  };
  SmallVector<Value> workspaces;
  for (unsigned axes : accumulatorAxes)
    workspaces.push_back(
        emitter.createWorkspace(product(getShape(axes)), type));
  workspaces = forEachTile(
      parts, workspaces,
      [&](const Tiles &tiles, const Part &part, SmallVector<Value> dests) {
        for (auto [dest, axes, acc] :
             llvm::zip(dests, accumulatorAxes, accumulate(tiles, part)))
          dest = emitter.emitStore(dest, getPosition(axes, part.index), acc,
                                   axes, {});
        return dests;
      });

  int64_t columns = std::min<int64_t>(llvm::PowerOf2Ceil(getSize(Column)), 64);
  int64_t tile[] = {256 / columns, columns};
  Index counts = {getExtent(Batch), emitter.divideCeil(getExtent(Row), tile[0]),
                  emitter.divideCeil(getExtent(Column), tile[1])};
  auto mergePart = [&](const Poly &part, const Accumulators &earlier) {
    Accumulators later;
    for (auto [workspace, axes] : llvm::zip_equal(workspaces, accumulatorAxes))
      later.push_back(emitter.broadcast(
          emitter.emit(formula.add({.kind = Node::Load,
                                    .type = type,
                                    .loc = products.getRoot()->loc,
                                    .value = workspace,
                                    .position = getPosition(axes, part)})),
          kResultAxes));
    return merge(earlier, later);
  };
  auto mergeTile = [&](const Poly &block, SmallVector<Value> dests) {
    Index at = space.delinearize(block, counts);
    emitter.setWindow(Batch, {at[Batch]});
    for (Axis axis : {Row, Column})
      emitter.setWindow(axis, Window::ofTile(at[axis], tile[axis - Row],
                                             axis - Row, getExtent(axis)));
    Accumulators none = getNeutralAccumulators();
    for (Value &acc : none)
      acc = emitter.broadcast(acc, kResultAxes);
    defineResults(emitter.emitLoop(parts, none, mergePart));
    for (auto [dest, store] : llvm::zip_equal(dests, formula.stores))
      dest = emitter.emitStore(dest, store.position, emitter.emit(store.value),
                               kResultAxes, {});
    return dests;
  };
  asMap(tile, [&] {
    emitter.finish(emitter.emitBlocks(
        product(counts), emitter.getDestinations(), {Column, 2}, mergeTile));
  });
}

void ProductTiler::run() {
  if (schedule.getSplit() > 1)
    return runSplitK();
  emitter.finish(forEachTile(
      1, emitter.getDestinations(),
      [&](const Tiles &tiles, const Part &part, SmallVector<Value> dests) {
        defineResults(accumulate(tiles, part));
        return store(tiles, std::move(dests));
      }));
}

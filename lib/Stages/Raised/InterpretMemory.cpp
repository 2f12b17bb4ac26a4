// Slices, pads, reads and writes. A buffer is an array that changes, so tensors
// and memrefs share all of it.

#include "Interpreter.h"
#include "Simplifier.h"

#include "raddle/Core/Builder/BufferTypes.h"
#include "raddle/Core/Builder/Checks.h"
#include "raddle/Core/Dialect/Raddle.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::raddle;

//===----------------------------------------------------------------------===//
// Views
//===----------------------------------------------------------------------===//

Interpreter::View Interpreter::viewWhole(ArrayRef<Poly> sizes) {
  Index coordinates = terms.getCoordinates(sizes.size());
  return {Index(sizes), coordinates, coordinates};
}

Interpreter::View Interpreter::slice(const View &view, ArrayRef<Poly> offsets,
                                     ArrayRef<Poly> sizes,
                                     ArrayRef<Poly> strides,
                                     const llvm::SmallBitVector &dropped) {
  for (auto [dim, size] : llvm::enumerate(sizes))
    require(size, "size " + Twine(dim) + " of the slice is negative");
  Prover::Scope hasElements(
      prover, llvm::map_to_vector(sizes, [](auto &size) { return size - 1; }));

  View part{.covers = view.covers};
  if (view.fromWhole)
    part.fromWhole.emplace();
  Index inView;
  for (auto [dim, offset, size, stride] :
       llvm::enumerate(offsets, sizes, strides)) {
    for (const Poly &end : {offset, offset + (size - 1) * stride})
      for (const Poly &goal : Terms::inside(end, view.sizes[dim]))
        require(goal, "the slice reaches outside dimension " + Twine(dim) +
                          " of its tensor");
    inView.push_back(offset);
    if (!dropped[dim]) {
      part.sizes.push_back(size);
      inView.back() =
          offset + stride * terms.getCoordinates(part.sizes.size()).back();
    }
    if (stride != 1 && size != 1)
      part.fromWhole.reset();
    if (!part.fromWhole)
      continue;
    Poly own = (*view.fromWhole)[dim] - offset;
    part.covers.append(Terms::inside(own, size));
    if (!dropped[dim])
      part.fromWhole->push_back(own);
  }
  part.toWhole = terms.substitute(view.toWhole, terms.bindCoordinates(inView));
  return part;
}

Interpreter::View Interpreter::slice(const View &view,
                                     OffsetSizeAndStrideOpInterface op,
                                     const llvm::SmallBitVector &dropped) {
  Index offsets = getIndices(op.getMixedOffsets());
  Index sizes = getIndices(op.getMixedSizes());
  return slice(view, offsets, sizes, getIndices(op.getMixedStrides()), dropped);
}

/// `groups` are of the dimensions of whichever side has more. With none, all
/// are one group.
Interpreter::View Interpreter::reshape(const View &view, ArrayRef<Poly> sizes,
                                       ArrayRef<ReassociationIndices> groups) {
  auto carry = [&](Index index, ArrayRef<Poly> from, ArrayRef<Poly> to) {
    for (auto [position, size] : llvm::zip_equal(index, from))
      position = size == 1 ? 0 : position;
    if (groups.empty())
      return prover.space.delinearize(linearize(index, from), to);
    Index carried;
    for (auto [number, group] : llvm::enumerate(groups))
      if (from.size() >= to.size())
        carried.push_back(
            linearize(ArrayRef(index).slice(group.front(), group.size()),
                      from.slice(group.front(), group.size())));
      else
        carried.append(prover.space.delinearize(
            index[number], to.slice(group.front(), group.size())));
    return carried;
  };
  View shaped{.sizes = Index(sizes), .covers = view.covers};
  shaped.toWhole = terms.substitute(
      view.toWhole,
      terms.bindCoordinates(
          carry(terms.getCoordinates(sizes.size()), sizes, view.sizes)));
  if (view.fromWhole)
    shaped.fromWhole = carry(*view.fromWhole, view.sizes, sizes);
  return shaped;
}

static bool isView(Operation *op) {
  return isa_and_present<tensor::CastOp, tensor::CollapseShapeOp,
                         tensor::ExpandShapeOp, tensor::ExtractSliceOp,
                         memref::AssumeAlignmentOp, memref::CastOp,
                         memref::CollapseShapeOp, memref::ExpandShapeOp,
                         memref::MemorySpaceCastOp, memref::SubViewOp>(op) &&
         cast<ShapedType>(op->getOperand(0).getType()).hasRank();
}

Interpreter::View Interpreter::applyView(Operation *op, const View &source) {
  auto collapse = [](ArrayRef<Poly> sizes, auto reshape) {
    return llvm::map_to_vector<4>(
        reshape.getReassociationIndices(), [&](ArrayRef<int64_t> group) {
          return product(sizes.slice(group.front(), group.size()));
        });
  };
  View view =
      TypeSwitch<Operation *, View>(op)
          .Case<tensor::ExtractSliceOp, memref::SubViewOp>([&](auto part) {
            return slice(source, part, part.getDroppedDims());
          })
          .Case<tensor::CollapseShapeOp, memref::CollapseShapeOp>(
              [&](auto own) {
                return reshape(source, collapse(source.sizes, own),
                               own.getReassociationIndices());
              })
          .Case<tensor::ExpandShapeOp, memref::ExpandShapeOp>([&](auto own) {
            Index sizes = getIndices(own.getMixedOutputShape());
            if (!source.sizes.empty())
              requireSameSizes(source.sizes, collapse(sizes, own));
            for (const Poly &size : sizes)
              require(size, "a size of the new shape is negative");
            return reshape(source, sizes, own.getReassociationIndices());
          })
          .Default(source);
  view.sizes = requireShape(op->getResult(0), view.sizes);
  return view;
}

/// The sizes, with those that the value's type states.
Index Interpreter::requireShape(Value value, ArrayRef<Poly> sizes) {
  Index stated(sizes);
  for (auto [size, known] :
       llvm::zip_equal(stated, cast<ShapedType>(value.getType()).getShape()))
    if (ShapedType::isStatic(known))
      size = known;
  requireSameSizes(sizes, stated);
  return stated;
}

Value raddle::getViewedBuffer(Value memref) {
  while (isView(memref.getDefiningOp()))
    memref = memref.getDefiningOp()->getOperand(0);
  return memref;
}

Interpreter::BufferView Interpreter::getView(Value memref) {
  if (auto known = views.find(memref); known != views.end())
    return known->second;
  Operation *op = memref.getDefiningOp();
  BufferView part{memref};
  if (isView(op)) {
    part = getView(op->getOperand(0));
    part.view = applyView(op, part.view);
  } else {
    part.view = viewWhole(contents.contains(memref) ? contents[memref].sizes
                                                    : getSizes(memref));
  }
  return views[memref] = part;
}

Array &Interpreter::getContents(Value buffer) {
  if (!contents.contains(buffer)) {
    Index sizes = getSizes(buffer);
    if (readSpace(cast<MemRefType>(buffer.getType()).getMemorySpace()) !=
        gpu::AddressSpace::Global)
      refuse("it uses workgroup or private memory from outside");
    contents[buffer] = {sizes,
                        terms.make({.kind = Term::Load,
                                    .type = getElementTypeOrSelf(buffer),
                                    .index = terms.getCoordinates(sizes.size()),
                                    .value = buffer})};
  }
  return contents[buffer];
}

Array Interpreter::read(const Array &whole, const View &view) {
  return {view.sizes, terms.at(whole, view.toWhole)};
}

Array Interpreter::write(const Array &whole, const View &view,
                         const Array &part) {
  requireSameSizes(part.sizes, view.sizes);
  if (!view.fromWhole) {
    refuse("it writes with a stride");
    return whole;
  }
  return {whole.sizes,
          terms.choose(view.covers, terms.at(part, *view.fromWhole),
                       whole.element)};
}

void Interpreter::store(Value memref, const Array &array) {
  BufferView part = getView(memref);
  Array updated = write(Array(getContents(part.buffer)), part.view, array);
  contents[part.buffer] = updated;
  written.insert(part.buffer);
}

//===----------------------------------------------------------------------===//
// Accesses to elements and vectors
//===----------------------------------------------------------------------===//

Index Interpreter::locate(const LaneAccess &access, ArrayRef<Poly> lane) {
  Index position = getIndices(getAsOpFoldResult(access.indices));
  for (auto [dim, coordinate] : llvm::zip_equal(access.dims, lane))
    if (dim)
      position[*dim] = position[*dim] + coordinate;
  return position;
}

/// Whether the lane is on, and not past an end that turns lanes off.
const Term *Interpreter::getMask(const LaneAccess &access, ArrayRef<Poly> sizes,
                                 ArrayRef<Poly> lane) {
  MLIRContext *context = root->getContext();
  const Term *on = terms.constant(BoolAttr::get(context, true));
  Index position = locate(access, lane);
  // A mask has the dimensions of memory that move, in their order.
  std::map<unsigned, Poly> moving;
  Index clipped;
  for (auto [dim, coordinate, isInside] :
       llvm::zip_equal(access.dims, lane, access.isInBounds)) {
    if (dim)
      moving[*dim] = coordinate;
    if (dim && !isInside)
      clipped.append(Terms::inside(position[*dim], sizes[*dim]));
  }
  if (access.mask) {
    Array mask = get(access.mask);
    Index inMask(llvm::make_second_range(moving));
    inMask.resize(mask.sizes.size());
    on = terms.at(mask, inMask);
  }
  if (!Terms::isMask(on))
    refuse("its mask is not made of sizes and counters");
  return terms.choose(clipped, on,
                      terms.constant(BoolAttr::get(context, false)));
}

void Interpreter::requireLanesInside(const LaneAccess &access,
                                     ArrayRef<Poly> sizes) {
  Index shape = toPolys(getLaneShape(access.data));
  Index lane = llvm::map_to_vector<4>(
      shape, [&](const Poly &) { return terms.addVariable(); });
  Index limits = Terms::inside(lane, shape);
  const Term *on =
      Simplifier(terms).simplify(getMask(access, sizes, lane), limits);
  if (on == terms.zero(on->type))
    return;
  bool isBox = on->kind == Term::Constant;
  if (on->kind == Term::Choice && on->operands[1] == terms.zero(on->type)) {
    limits.append(on->limits);
    isBox = on->operands[0]->kind == Term::Constant;
  }

  Prover::Scope scope(prover, limits);
  llvm::SaveAndRestore outer(variables);
  for (const Poly &coordinate : lane) {
    Index lasts;
    for (const Poly &limit : limits)
      if (getCoefficient(limit, coordinate) == -1)
        lasts.push_back(limit + coordinate);
    variables.emplace_back(coordinate, prover.getExtreme(lasts, true));
  }
  for (auto [dim, position, size] :
       llvm::enumerate(locate(access, lane), sizes))
    for (const Poly &goal : Terms::inside(position, size)) {
      if (!isBox && !prover.proves(goal))
        refuse("it may reach outside its tensor");
      require(goal, describeIndexCheck(dim));
    }
}

void Interpreter::access(Operation *op, const LaneAccess &access) {
  bool reads = access.data.getDefiningOp() == op;
  auto isPosition = [&](Value index) {
    return get(index).element->kind == Term::Position;
  };
  // A body's own check goes with its load.
  if (isa<tensor::ExtractOp>(op) &&
      !root->isAncestor(
          Value(access.buffer).getParentRegion()->getParentOp()) &&
      (!point.empty() || !llvm::all_of(access.indices, isPosition))) {
    Term gather{.kind = Term::Gather,
                .type = access.data.getType(),
                .value = access.buffer};
    for (Value index : access.indices)
      gather.operands.push_back(get(index).element);
    arrays[access.data] = {{}, terms.make(gather)};
    return;
  }
  if (access.offsets || (!reads && !point.empty()))
    return refuse("it gathers or scatters");

  Array whole = get(access.buffer);
  requireLanesInside(access, whole.sizes);
  Index shape = toPolys(getLaneShape(access.data));
  if (reads) {
    Index lane = terms.getCoordinates(shape.size());
    const Term *fill = access.fill ? get(access.fill).element
                                   : terms.zero(whole.element->type);
    const Term *element = terms.at(whole, locate(access, lane));
    arrays[access.data] = {
        shape, terms.select(getMask(access, whole.sizes, lane), element, fill)};
    return;
  }

  Index offsets = locate(access, Index(shape.size(), 0));
  for (auto [offset, coordinate] :
       llvm::zip_equal(offsets, terms.getCoordinates(offsets.size())))
    offset = coordinate - offset;
  Index lane;
  Index extents(offsets.size(), 1);
  for (auto [dim, size] : llvm::zip_equal(access.dims, shape)) {
    lane.push_back(offsets[*dim]);
    extents[*dim] = size;
  }
  const Term *element = terms.at(get(access.data), lane);
  element =
      terms.select(getMask(access, whole.sizes, lane), element, whole.element);
  whole.element =
      terms.choose(Terms::inside(offsets, extents), element, whole.element);
  if (op->getNumResults() == 0)
    store(access.buffer, whole);
  else
    arrays[op->getResult(0)] = whole;
}

//===----------------------------------------------------------------------===//
// Other ops
//===----------------------------------------------------------------------===//

/// What nothing has written may be anything, so it is zero.
Array Interpreter::allocate(Value result, ValueRange dynamicSizes) {
  auto type = cast<ShapedType>(result.getType());
  Index sizes = getIndices(
      getMixedValues(type.getShape(), dynamicSizes, result.getContext()));
  for (const Poly &size : sizes)
    require(size, "a size of the tensor is negative");
  return {sizes, terms.zero(type.getElementType())};
}

Array Interpreter::pad(tensor::PadOp op) {
  Array source = get(op.getSource());
  Index coordinates = terms.getCoordinates(source.sizes.size());
  Index sizes, inSource;
  SmallVector<Array, 0> arguments;
  for (auto [coordinate, size, low, high] : llvm::zip_equal(
           coordinates, source.sizes, getIndices(op.getMixedLowPad()),
           getIndices(op.getMixedHighPad()))) {
    require(low, "the low padding is negative");
    require(high, "the high padding is negative");
    sizes.push_back(low + size + high);
    inSource.push_back(coordinate - low);
    arguments.push_back({{}, terms.position(coordinate)});
  }
  sizes = requireShape(op, sizes);
  if (!llvm::all_of(op.getBody()->without_terminator(), [](Operation &inner) {
        return isPure(&inner) && !isa<tensor::ExtractOp>(inner);
      }))
    refuse("its padding is read from memory");
  llvm::SaveAndRestore body(point, coordinates);
  const Term *fill = interpret(*op.getBody(), arguments).front().element;
  return {sizes, terms.choose(Terms::inside(inSource, source.sizes),
                              terms.at(source, inSource), fill)};
}

static Attribute getWrittenSpace(Operation *op) {
  Type type = op->getResult(0).getType();
  if (auto buffer = dyn_cast<MemRefType>(type))
    return buffer.getMemorySpace();
  auto allocation = dyn_cast<bufferization::AllocTensorOp>(op);
  if (allocation && allocation.getMemorySpaceAttr())
    return allocation.getMemorySpaceAttr();
  return cast<RankedTensorType>(type).getEncoding();
}

bool Interpreter::interpretMemory(Operation *op) {
  if (std::optional<LaneAccess> described = describeAccess(op)) {
    access(op, *described);
    return true;
  }
  Value result = op->getNumResults() == 1 ? op->getResult(0) : Value();
  if (result && isa<TensorType, MemRefType>(result.getType()))
    effects.hasOwnSpaces |=
        readSpace(getWrittenSpace(op)) != gpu::AddressSpace::Global;
  auto define = [&](const Array &array) {
    if (isa<MemRefType>(result.getType()))
      contents[result] = array;
    else
      arrays[result] = array;
    return true;
  };
  if (isView(op) && isa<MemRefType>(result.getType()))
    return getView(result).buffer != nullptr;
  if (isView(op)) {
    Array source = get(op->getOperand(0));
    return define(read(source, applyView(op, viewWhole(source.sizes))));
  }

  return TypeSwitch<Operation *, bool>(op)
      .Case<tensor::EmptyOp, memref::AllocOp, memref::AllocaOp>([&](auto own) {
        return define(allocate(own, own.getDynamicSizes()));
      })
      .Case([&](bufferization::AllocTensorOp own) {
        return define(own.getCopy() ? get(own.getCopy())
                                    : allocate(own, own.getDynamicSizes()));
      })
      // Promotion allocates bytes, and views them once.
      .Case([&](memref::ViewOp own) {
        Value bytes = own.getSource();
        if (!bytes.hasOneUse() || !contents.contains(bytes) ||
            !isa_and_present<memref::AllocOp, memref::AllocaOp>(
                bytes.getDefiningOp()))
          return false;
        Array array = allocate(own, own.getSizes());
        Poly shift = getIndex(own.getByteShift());
        return prover.provesAll(
                   {shift, get(bytes).sizes.front() - shift -
                               product(array.sizes) *
                                   getStorageBytes(array.element->type)}) &&
               define(array);
      })
      .Case([&](tensor::InsertSliceOp own) {
        Array whole = get(own.getDest());
        View view = slice(viewWhole(whole.sizes), own, own.getDroppedDims());
        return define(write(whole, view, get(own.getSource())));
      })
      .Case([&](tensor::PadOp own) { return define(pad(own)); })
      .Case([&](bufferization::ToTensorOp own) {
        return !own.getWritable() && define(get(own.getBuffer()));
      })
      .Case([&](bufferization::MaterializeInDestinationOp own) {
        Array source = get(own.getSource());
        if (result)
          requireSameSizes(source.sizes, get(own.getDest()).sizes);
        else
          store(own.getDest(), source);
        return !result || define(source);
      })
      .Case([&](memref::CopyOp own) {
        store(own.getTarget(), get(own.getSource()));
        return true;
      })
      .Case<tensor::DimOp, memref::DimOp>([&](auto own) {
        Value source = own.getSource();
        Index sizes = isa<MemRefType>(source.getType())
                          ? getView(source).view.sizes
                          : getSizes(source);
        int64_t dim = own.getConstantIndex().value_or(-1);
        return dim >= 0 && dim < std::ssize(sizes) &&
               define({{}, terms.position(sizes[dim])});
      })
      .Default(false);
}

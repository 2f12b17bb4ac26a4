//===- BulkCopy.cpp - Bulk and tensor copies, st.async and red.async ------===//

#include "isa/MemoryModifiers.h"
#include "machine/BulkTransfer.h"

namespace raddle::sim {

constexpr uint32_t boxAlignment = 128;
constexpr std::string_view reductions = "add min max inc dec and or xor";

namespace {

/// `[map, {x, y}]`
struct Box {
  static Box decode(Decoder &decoder) {
    uint32_t rank = decoder.expectAny("1d 2d 3d 4d 5d")[0] - '0';
    decoder.accept("tile");
    const ptx::Expr &expr = decoder.take();
    decoder.require(
        expr.is(ptx::Expr::Kind::Address) && expr.items.size() == 2 &&
            expr.items[1].items.size() == rank,
        "expected a tensor map and a coordinate for each dimension");
    Box box{decoder.address(expr.items[0], Space::Generic), {}, {}};
    for (const ptx::Expr &coordinate : expr.items[1].items)
      box.coordinates.push_back(decoder.source(coordinate, Type::S32));
    return box;
  }

  TensorMap readMap(Warp &warp, uint32_t lane) const {
    uint64_t address = mapAddress(warp, lane);
    if (inWindow(address, localWindow) || inWindow(address, sharedWindow))
      warp.fault(CUDA_ERROR_INVALID_ADDRESS_SPACE, lane,
                 "a tensor map must be a __grid_constant__ parameter, or in "
                 "global or constant memory");
    TensorMap map;
    std::memcpy(&map,
                locateRange(warp, lane, {Space::Generic, sizeof(map)}, address,
                            TensorMap::alignment),
                sizeof(map));
    if (boxBytes(map) == 0 || boxBytes(map) >> sharedRankShift != 0)
      warp.fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, lane,
                 concat("there is no valid tensor map at ", Hex{address}));
    if (map.rank != coordinates.size())
      warp.fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, lane,
                 concat("the tensor map has ", +map.rank, " dimensions, not ",
                        coordinates.size()));
    return map;
  }

  GlobalTile locate(Warp &warp, uint32_t lane, const TensorMap &map,
                    bool isStore) const {
    std::array<int32_t, TensorMap::maxRank> corner{};
    for (size_t axis = 0; axis < coordinates.size(); ++axis)
      corner[axis] = warp.readLane<int32_t>(coordinates[axis], lane);
    std::array<uint16_t, TensorMap::maxRank> taps{};
    for (size_t axis = 0; axis < offsets.size(); ++axis)
      taps[axis] = warp.readLane<uint16_t>(offsets[axis], lane);
    return GlobalTile::ofBox(warp, lane, map, std::span(corner).first(map.rank),
                             std::span(taps).first(offsets.size()), isStore);
  }

  /// They come later among the operands.
  void decodeOffsets(Decoder &decoder) {
    if (!decoder.accept("im2col"))
      return;
    decoder.require(coordinates.size() >= 3, "im2col needs three dimensions");
    offsets = decoder.sources(coordinates.size() - 2, Type::B16);
  }

  Address mapAddress;
  std::vector<Operand> coordinates, offsets;
};

/// The mbarrier of a copy into shared memory, and the blocks that get it.
struct Delivery {
  static Delivery decode(Decoder &decoder, Box *box = nullptr) {
    decoder.expectAny("mbarrier::complete_tx::bytes");
    Delivery delivery{SharedAddress::decode(decoder, Space::ClusterShared), {}};
    if (box)
      box->decodeOffsets(decoder);
    if (decoder.accept("multicast::cluster"))
      delivery.blocks = decoder.source(Type::B16);
    return delivery;
  }

  /// Gives a stamp at which the copy's source has been read.
  Stamp send(Warp &warp, uint32_t lane, SharedTile tile, Bytes data,
             const Combine &reduce = {}) const {
    Cluster &cluster = warp.cluster;
    std::byte *place =
        barrier.locate(warp, lane, Mbarrier::bytes, Mbarrier::bytes, true);
    if (!blocks) {
      if (&cluster.ownerOf(place) != &cluster.ownerOf(tile.start))
        warp.fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, lane,
                   "the mbarrier is not in the destination's block");
      return sendToShared(warp, lane, tile, std::move(data),
                          Mbarrier::at(warp, lane, place), reduce);
    }
    Stamp landing = warp.stamp(lane);
    for (uint32_t rank : LanesOf{warp.readLane<uint16_t>(*blocks, lane)}) {
      auto inBlock = [&](const std::byte *own) {
        uint64_t address =
            (rank + 1) << sharedRankShift | cluster.sharedAddressOf(own);
        return locateRange(warp, lane, {Space::ClusterShared, 1, true}, address,
                           1);
      };
      Stamp stamp = sendToShared(
          warp, lane, {inBlock(tile.start), tile.bytes, tile.swizzleBytes},
          data, Mbarrier::at(warp, lane, inBlock(place)));
      if (rank == warp.block.rank)
        landing = stamp;
    }
    return landing;
  }

  SharedAddress barrier;
  std::optional<Operand> blocks;
};

} // namespace

template <typename Body>
static void emitPerThread(Decoder &decoder, const Body &body) {
  if (acceptCacheHints(decoder))
    decoder.source(Type::B64);
  decoder.emit([body](Warp &warp, Mask lanes) {
    for (uint32_t lane : LanesOf{lanes})
      body(warp, lane);
  });
}

static Combine reductionOf(Decoder &decoder, std::string_view name, Type type) {
  return [type, operation = decodeAtomicOperation(decoder, name, type)](
             std::byte *target, const std::byte *source, size_t count) {
    for (size_t offset = 0; offset < count; offset += bytesOf(type)) {
      uint64_t operand = 0;
      std::memcpy(&operand, source + offset, bytesOf(type));
      updateAtomically(target + offset, type, operation, operand);
    }
  };
}

static SharedTile locateBox(Warp &warp, uint32_t lane,
                            const SharedAddress &address, const TensorMap &map,
                            bool isStore) {
  auto bytes = static_cast<uint32_t>(boxBytes(map));
  uint32_t spanned = alignUp(bytes, std::max<uint32_t>(map.swizzleBytes, 1));
  return {address.locate(warp, lane, spanned, boxAlignment, isStore), bytes,
          map.swizzleBytes};
}

static Bytes loadBox(const GlobalTile &source, const TensorMap &map) {
  Bytes data(boxBytes(map));
  // 0x7ff7, repeated, is a NaN in each of the float types.
  for (size_t offset = 0; map.fillsNaN && offset < data.size(); ++offset)
    data[offset] = offset % 2 == 0 ? std::byte{0xf7} : std::byte{0x7f};
  source.readInto(data);
  for (size_t offset = 0; map.type == Type::TF32 && offset < data.size();
       offset += sizeof(float)) {
    float value = 0;
    std::memcpy(&value, &data[offset], sizeof(value));
    value = static_cast<float>(
        decode(encode(value, tf32Format, Rounding::Nearest), tf32Format));
    std::memcpy(&data[offset], &value, sizeof(value));
  }
  return data;
}

static void decodeTensorStore(Decoder &decoder) {
  decoder.expectAny("bulk_group");
  // The map's type is known only when the copy runs.
  std::map<Type, Combine> reductionByType;
  if (decoder.name().starts_with("cp.reduce")) {
    std::string_view name = decoder.expectAny(reductions);
    for (Type type : {Type::U32, Type::S32, Type::U64, Type::S64, Type::F16,
                      Type::BF16, Type::F32, Type::F64})
      if (!isFloat(type) || name == "add" ||
          (bitsOf(type) == 16 && name.starts_with('m')))
        reductionByType[type] = reductionOf(decoder, name, type);
  }
  Box box = Box::decode(decoder);
  SharedAddress source = SharedAddress::decode(decoder, Space::Shared);
  emitPerThread(decoder, [=](Warp &warp, uint32_t lane) {
    TensorMap map = box.readMap(warp, lane);
    if (!reductionByType.empty() && !reductionByType.contains(map.type))
      warp.fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, lane,
                 concat("the reduction does not take .", info(map.type).name));
    SharedTile tile = locateBox(warp, lane, source, map, false);
    sendToGlobal(warp, lane, tile, box.locate(warp, lane, map, true),
                 reductionByType.empty() ? Combine()
                                         : reductionByType.at(map.type));
  });
}

static void decodeTensorCopy(Decoder &decoder) {
  Space to = decoder.space();
  Space from = decoder.space();
  if (to == Space::Global && from == Space::Shared)
    return decodeTensorStore(decoder);
  decoder.require(windowOf(to) == sharedWindow && from == Space::Global &&
                      !decoder.name().starts_with("cp.reduce"),
                  "no such direction for this copy");
  SharedAddress target = SharedAddress::decode(decoder, to);
  Box box = Box::decode(decoder);
  Delivery delivery = Delivery::decode(decoder, &box);
  emitPerThread(decoder, [=](Warp &warp, uint32_t lane) {
    TensorMap map = box.readMap(warp, lane);
    SharedTile tile = locateBox(warp, lane, target, map, true);
    GlobalTile source = box.locate(warp, lane, map, false);
    source.noteRead(warp, lane,
                    delivery.send(warp, lane, tile, loadBox(source, map)));
  });
}

static uint32_t readSize(Warp &warp, uint32_t lane, Operand size) {
  uint32_t bytes = warp.readLane(size, lane);
  if (bytes == 0 || bytes % 16 != 0)
    warp.fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, lane,
               concat("a bulk copy's size, ", bytes,
                      ", is not a positive multiple of 16"));
  return bytes;
}

static void decodeBulkCopy(Decoder &decoder) {
  Space to = decoder.space();
  Space from = decoder.space();
  Combine reduce;
  if (decoder.name().starts_with("cp.reduce")) {
    std::string_view name = decoder.expectAny(reductions);
    reduce = reductionOf(decoder, name, decoder.type());
  }
  decoder.require(from == Space::Shared
                      ? to == Space::Global || to == Space::ClusterShared
                      : from == Space::Global && windowOf(to) == sharedWindow &&
                            !reduce,
                  "no such direction for this copy");
  SharedAddress target = SharedAddress::decode(decoder, to);
  SharedAddress source = SharedAddress::decode(decoder, from);
  Operand size = decoder.source(Type::U32);
  if (to == Space::Global) {
    decoder.expectAny("bulk_group");
    return emitPerThread(decoder, [=](Warp &warp, uint32_t lane) {
      uint32_t bytes = readSize(warp, lane, size);
      SharedTile tile = {source.locate(warp, lane, bytes, 16, false), bytes};
      sendToGlobal(warp, lane, tile,
                   GlobalTile::ofRange(warp, lane, target.address(warp, lane),
                                       bytes, true),
                   reduce);
    });
  }
  Delivery delivery = Delivery::decode(decoder);
  emitPerThread(decoder, [=](Warp &warp, uint32_t lane) {
    uint32_t bytes = readSize(warp, lane, size);
    SharedTile tile = {target.locate(warp, lane, bytes, 16, true), bytes};
    if (from == Space::Shared) {
      SharedTile own = {source.locate(warp, lane, bytes, 16, false), bytes};
      delivery.send(warp, lane, tile,
                    readShared(warp, lane, own, warp.stamp(lane)), reduce);
      return;
    }
    GlobalTile range = GlobalTile::ofRange(
        warp, lane, source.address(warp, lane), bytes, false);
    Bytes data(bytes);
    range.readInto(data);
    range.noteRead(warp, lane,
                   delivery.send(warp, lane, tile, std::move(data)));
  });
}

static void decodePrefetch(Decoder &decoder) {
  decoder.expectAny("L2");
  decoder.expectAny("global");
  if (decoder.accept("tensor")) {
    Box box = Box::decode(decoder);
    box.decodeOffsets(decoder);
    return emitPerThread(
        decoder, [=](Warp &warp, uint32_t lane) { box.readMap(warp, lane); });
  }
  decoder.address(Space::Global);
  Operand size = decoder.source(Type::U32);
  emitPerThread(decoder,
                [=](Warp &warp, uint32_t lane) { readSize(warp, lane, size); });
}

static void decodeCommit(Decoder &decoder) {
  emitPerThread(decoder, [](Warp &warp, uint32_t lane) {
    ++warp.async.bulkGroups[lane];
  });
}

static void decodeWait(Decoder &decoder) {
  decoder.emit(
      [onlyReads = decoder.accept("read"),
       kept = decoder.immediate(0, INT32_MAX)](Warp &warp, Mask lanes) {
        waitForBulkGroups(warp, lanes, kept, onlyReads);
      });
}

static void decodeAsyncStore(Decoder &decoder) {
  MemoryOrder::decode(decoder);
  Type type = decoder.type();
  uint32_t width = decoder.vectorWidth();
  uint32_t bytes = width * bytesOf(type);
  decoder.require(bytes <= 16, "the vector is too wide");
  Combine reduce;
  if (decoder.name() == "red.async")
    reduce = reductionOf(decoder, decoder.expectAny(reductions), type);
  Space space = decoder.space();
  SharedAddress target = SharedAddress::decode(decoder, space);
  std::vector<Operand> values = decoder.sources(width, type);
  Delivery delivery = Delivery::decode(decoder);
  delivery.barrier.space = space;
  emitPerThread(decoder, [=](Warp &warp, uint32_t lane) {
    Bytes data(bytes);
    for (uint32_t index = 0; index < width; ++index) {
      uint64_t value = warp.readLane(values[index], lane);
      std::memcpy(&data[index * bytesOf(type)], &value, bytesOf(type));
    }
    delivery.send(warp, lane,
                  {target.locate(warp, lane, bytes, bytes, true), bytes},
                  std::move(data), reduce);
  });
}

static void replaceField(TensorMap &map, std::string_view field, uint32_t axis,
                         uint64_t value) {
  // PTX numbers the types in another order than the driver does.
  static constexpr std::array types = {
      Type::U8,   Type::U16,  Type::U32, Type::S32, Type::U64,
      Type::S64,  Type::F16,  Type::F32, Type::F32, Type::F64,
      Type::BF16, Type::TF32, Type::TF32};
  if (field == "global_address")
    map.address = value;
  else if (field == "rank")
    map.rank = value + 1;
  else if (field == "box_dim")
    map.box[axis] = value;
  else if (field == "global_dim")
    map.sizes[axis] = value;
  else if (field == "global_stride" && axis + 1 < TensorMap::maxRank)
    map.strides[axis + 1] = value;
  else if (field == "element_stride")
    map.steps[axis] = axis == 0 ? 1 : value;
  else if (field == "elemtype")
    map.type = types[value];
  else if (field == "swizzle_mode")
    map.swizzleBytes = value == 0 ? 0 : 16 << value;
  else if (field == "fill_mode")
    map.fillsNaN = value;
  map.seal();
}

static void decodeReplace(Decoder &decoder) {
  // These fields take a constant, up to this one.
  static constexpr std::array<std::pair<std::string_view, int64_t>, 4> choices =
      {{{"elemtype", 12},
        {"interleave_layout", 0},
        {"swizzle_mode", 3},
        {"fill_mode", 1}}};
  decoder.expectAny("tile");
  decoder.expectAny("b1024");
  std::string_view field = decoder.expectAny(
      "global_address rank box_dim global_dim global_stride element_stride "
      "elemtype interleave_layout swizzle_mode fill_mode");
  Access access{decoder.space(), sizeof(TensorMap), true};
  Address address = decoder.address(access.space);
  bool hasAxis = field.ends_with("_dim") || field.ends_with("_stride");
  uint32_t axis = hasAxis ? decoder.immediate(0, TensorMap::maxRank - 1) : 0;
  Type type = decoder.type();
  const auto *choice = std::ranges::find(
      choices, field, [](auto &entry) { return entry.first; });
  Operand value =
      choice == choices.end()
          ? decoder.source(type)
          : decoder.scope.constant(decoder.immediate(0, choice->second), false);
  emitPerThread(decoder, [=](Warp &warp, uint32_t lane) {
    std::byte *place = locateRange(warp, lane, access, address(warp, lane),
                                   TensorMap::alignment);
    TensorMap map;
    std::memcpy(&map, place, sizeof(map));
    replaceField(map, field, axis, warp.readLane(value, lane));
    std::memcpy(place, &map, sizeof(map));
  });
}

static void decodePublishMap(Decoder &decoder) {
  MemoryOrder::decode(decoder);
  for (const char *modifier :
       {"global", "shared::cta", "tensormap::generic", "sync", "aligned"})
    decoder.expectAny(modifier);
  Address target = decoder.address(Space::Global);
  SharedAddress source = SharedAddress::decode(decoder, Space::Shared);
  uint32_t bytes = decoder.immediate(sizeof(TensorMap), sizeof(TensorMap));
  decoder.emit([=](Warp &warp, Mask lanes) {
    if (warp.gatherWholeWarp(lanes))
      GlobalTile::ofRange(warp, 0, target(warp, 0), bytes, true)
          .write(warp, warp.stamp(0),
                 source.locate(warp, 0, bytes, TensorMap::alignment, false));
  });
}

Family bulkCopyFamily() {
  return {
      "Bulk and tensor copies",
      {{"cp.async.bulk", decodeBulkCopy, {}, 90},
       {"cp.async.bulk.tensor", decodeTensorCopy, {}, 90},
       {"cp.reduce.async.bulk", decodeBulkCopy,
        "b32 b64 u32 u64 s32 s64 f16 bf16 f32 f64", 90},
       {"cp.reduce.async.bulk.tensor", decodeTensorCopy, {}, 90},
       {"cp.async.bulk.prefetch", decodePrefetch, {}, 90},
       {"cp.async.bulk.commit_group", decodeCommit, {}, 90},
       {"cp.async.bulk.wait_group", decodeWait, {}, 90},
       {"tensormap.replace", decodeReplace, "b32 b64", 90},
       {"tensormap.cp_fenceproxy", decodePublishMap, {}, 90},
       {"st.async", decodeAsyncStore, "b32 b64 u32 u64 s32 s64 f32 f64", 90},
       {"red.async", decodeAsyncStore, "b32 u32 u64 s32", 90}}};
}

} // namespace raddle::sim

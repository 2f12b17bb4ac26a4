//===- MatrixMove.cpp - ldmatrix, stmatrix and movmatrix ------------------===//
//
// An 8x8 matrix of 16-bit elements is one register of the warp: lane 4r + c
// holds elements 2c and 2c + 1 of row r. So its rows, back to back, are exactly
// the register's bytes.
//
//===----------------------------------------------------------------------===//

#include "isa/Decoder.h"

namespace raddle::sim {

constexpr uint32_t rowBytes = 16;
using Matrix = Lanes<uint32_t>;

static Matrix transposed(const Matrix &matrix) {
  auto elements = std::bit_cast<std::array<uint16_t, 64>>(matrix);
  std::array<uint16_t, 64> result;
  for (size_t row = 0; row < 8; ++row)
    for (size_t column = 0; column < 8; ++column)
      result[(row * 8) + column] = elements[(column * 8) + row];
  return std::bit_cast<Matrix>(result);
}

static void expectWholeWarpShape(Decoder &decoder) {
  decoder.expectAny("sync");
  decoder.expectAny("aligned");
  decoder.expectAny("m8n8");
  decoder.type();
}

static void decodeLoadOrStore(Decoder &decoder) {
  expectWholeWarpShape(decoder);
  uint32_t count = decoder.expectAny("x1 x2 x4")[1] - '0';
  bool transposes = decoder.accept("trans");
  Access access{decoder.space(), rowBytes, decoder.name() == "stmatrix"};
  decoder.require(access.space == Space::Shared ||
                      access.space == Space::Generic,
                  "expected shared memory");
  std::vector<Operand> registers;
  if (!access.isStore)
    registers = decoder.results(count, Type::B32);
  Address address = decoder.address(access.space);
  if (access.isStore)
    registers = decoder.sources(count, Type::B32);

  decoder.emitVectorized([=](Warp &warp, Mask lanes) {
    if (!warp.gatherWholeWarp(lanes))
      return;
    // Lane 8m + r gives the address of row r of matrix m.
    Mask rows = lowBits(8 * count);
    std::array<Matrix, 4> matrices;
    auto *data = reinterpret_cast<std::byte *>(matrices.data());
    if (!access.isStore)
      load(warp, access, address(warp), rows, data);
    for (uint32_t index = 0; index < count; ++index) {
      Matrix matrix = access.isStore ? warp.read<uint32_t>(registers[index])
                                     : matrices[index];
      matrices[index] = transposes ? transposed(matrix) : matrix;
      if (!access.isStore)
        warp.write(registers[index], matrices[index], allLanes);
    }
    if (access.isStore)
      store(warp, access, address(warp), rows, data);
    warp.syncLanes(allLanes);
  });
}

static void decodeTranspose(Decoder &decoder) {
  expectWholeWarpShape(decoder);
  decoder.expectAny("trans");
  Operand result = decoder.result(Type::B32);
  Operand source = decoder.source(Type::B32);
  decoder.emit([=](Warp &warp, Mask lanes) {
    if (warp.gatherWholeWarp(lanes))
      warp.write(result, transposed(warp.read<uint32_t>(source)), allLanes);
  });
}

Family matrixMoveFamily() {
  return {"Matrix loads and stores",
          {{"ldmatrix", decodeLoadOrStore, "b16", 75},
           {"stmatrix", decodeLoadOrStore, "b16", 90},
           {"movmatrix", decodeTranspose, "b16", 75}}};
}

} // namespace raddle::sim

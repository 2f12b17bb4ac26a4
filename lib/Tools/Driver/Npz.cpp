// What scipy.sparse.save_npz and numpy.savez write: a zip archive of .npy
// files.

#include "SparseFiles.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/Support/FormatVariadic.h"

#include <minizip/unzip.h>
#include <unistd.h>

using namespace llvm;
using namespace mlir::raddle;
using Integers = std::vector<int64_t>;

constexpr size_t kBytesPerRead = size_t{1} << 20;

template <typename... Parts>
static Error refuse(const char *format, Parts... parts) {
  return createStringError(formatv(format, parts...));
}

static WideInteger getInteger(const NpyArray &array, size_t item) {
  uint64_t bits = 0;
  std::memcpy(&bits, &array.bytes[item * array.dtype.bytes], array.dtype.bytes);
  if (array.dtype.kind == 'i')
    return SignExtend64(bits, 8 * array.dtype.bytes);
  return array.dtype.kind == 'b' ? bits != 0 : bits;
}

static double getReal(const char *bytes, int64_t size) {
  uint64_t bits = 0;
  std::memcpy(&bits, bytes, size);
  if (size == 2)
    return APFloat(APFloat::IEEEhalf(), APInt(16, bits)).convertToDouble();
  return size == 4 ? bit_cast<float>(static_cast<uint32_t>(bits))
                   : bit_cast<double>(bits);
}

namespace {
class NpzReader {
public:
  explicit NpzReader(unzFile archive) : archive(archive) {}
  Expected<NpzContents> read();

private:
  bool has(StringRef name) {
    return unzLocateFile(archive, (name + ".npy").str().c_str(), 1) == UNZ_OK;
  }
  Expected<std::string> readMember(StringRef name);
  Error readArray(StringRef name, NpyArray &array);
  Error readIntegers(StringRef name, Integers &integers);
  Error readData();
  Error verifyRange(StringRef name, ArrayRef<int64_t> indices, int64_t size);
  Error verifyCount(StringRef name, size_t count, size_t expected);
  void addEntry(ArrayRef<int64_t> place, size_t item);

  Expected<NpzContents> readOnlyArray();
  Error readCoordinates();
  Error readCompressed(StringRef format);
  Error readDiagonals();

  unzFile archive;
  NpyArray data;
  ListedEntries entries;
};
} // namespace

Expected<std::string> NpzReader::readMember(StringRef name) {
  if (!has(name))
    return refuse("it has no array '{0}', as scipy.sparse.save_npz writes",
                  name);
  std::string bytes;
  int got = unzOpenCurrentFile(archive) == UNZ_OK ? 1 : -1;
  while (got > 0) {
    size_t size = bytes.size();
    bytes.resize(size + kBytesPerRead);
    got = unzReadCurrentFile(archive, &bytes[size], kBytesPerRead);
    bytes.resize(size + std::max(got, 0));
  }
  if (got < 0 || unzCloseCurrentFile(archive) != UNZ_OK)
    return refuse("its array '{0}' is damaged", name);
  return bytes;
}

Error NpzReader::readArray(StringRef name, NpyArray &array) {
  Expected<std::string> bytes = readMember(name);
  if (!bytes)
    return bytes.takeError();
  if (Error error = parseNpy(*bytes).moveInto(array))
    return refuse("in its array '{0}', {1}", name, toString(std::move(error)));
  return Error::success();
}

Error NpzReader::readIntegers(StringRef name, Integers &integers) {
  NpyArray array;
  if (Error error = readArray(name, array))
    return error;
  if (!StringRef("iu").contains(array.dtype.kind) || array.dtype.bytes > 8)
    return refuse("its array '{0}' has dtype {1}, expected integers", name,
                  array.dtype.getName());
  integers.resize(array.bytes.size() / array.dtype.bytes);
  for (auto [item, integer] : enumerate(integers))
    integer = static_cast<int64_t>(
        std::min<WideInteger>(getInteger(array, item), INT64_MAX));
  return Error::success();
}

Error NpzReader::readData() {
  if (Error error = readArray("data", data))
    return error;
  entries.isComplex = data.dtype.kind == 'c';
  entries.isBoolean = data.dtype.kind == 'b';
  int64_t partBytes = data.dtype.bytes / (entries.isComplex ? 2 : 1);
  if (data.dtype.kind == 'V' || partBytes > 8 ||
      (partBytes == 1 && StringRef("fc").contains(data.dtype.kind)))
    return refuse("its array 'data' has dtype {0}, which is not supported",
                  data.dtype.getName());
  return Error::success();
}

Error NpzReader::verifyRange(StringRef name, ArrayRef<int64_t> indices,
                             int64_t size) {
  for (auto [item, index] : enumerate(indices))
    if (index < 0 || index >= size)
      return refuse("element {0} of its array '{1}' is {2}, which is outside a "
                    "dimension of size {3}",
                    item, name, index, size);
  return Error::success();
}

Error NpzReader::verifyCount(StringRef name, size_t count, size_t expected) {
  if (count == expected)
    return Error::success();
  return refuse("its array '{0}' has {1} elements, expected {2}", name, count,
                expected);
}

void NpzReader::addEntry(ArrayRef<int64_t> place, size_t item) {
  append_range(entries.coordinates, place);
  int64_t size = data.dtype.bytes;
  const char *bytes = &data.bytes[item * size];
  if (entries.isComplex)
    append_values(entries.reals, getReal(bytes, size / 2),
                  getReal(bytes + (size / 2), size / 2));
  else if (data.dtype.kind == 'f')
    entries.reals.push_back(getReal(bytes, size));
  else
    entries.integers.push_back(getInteger(data, item));
}

Error NpzReader::readCoordinates() {
  size_t rank = entries.shape.size();
  size_t count = data.bytes.size() / data.dtype.bytes;
  bool isJoined = rank != 2 || has("coords");
  SmallVector<StringRef> names = {"row", "col"};
  if (isJoined)
    names = {"coords"};
  Integers all;
  for (StringRef name : names) {
    Integers part;
    if (Error error = readIntegers(name, part))
      return error;
    if (Error error =
            verifyCount(name, part.size(), count * rank / names.size()))
      return error;
    append_range(all, part);
  }
  for (auto [dim, size] : enumerate(entries.shape))
    if (Error error =
            verifyRange(names[isJoined ? 0 : dim],
                        ArrayRef(all).slice(dim * count, count), size))
      return error;
  SmallVector<int64_t> place(rank);
  for (size_t item = 0; item < count; ++item) {
    for (auto [dim, coordinate] : enumerate(place))
      coordinate = all[(dim * count) + item];
    addEntry(place, item);
  }
  return Error::success();
}

Error NpzReader::readCompressed(StringRef format) {
  int64_t height = 1, width = 1;
  if (format == "bsr") {
    if (data.shape.size() != 3 ||
        is_contained(ArrayRef(data.shape).drop_front(), 0) ||
        entries.shape[0] % data.shape[1] != 0 ||
        entries.shape[1] % data.shape[2] != 0)
      return refuse("the blocks of its array 'data' do not divide its shape");
    height = data.shape[1];
    width = data.shape[2];
  }
  bool byColumn = format == "csc";
  Integers starts, indices;
  if (Error error = readIntegers("indptr", starts))
    return error;
  if (Error error = readIntegers("indices", indices))
    return error;
  if (Error error = verifyCount(
          "indptr", starts.size(),
          static_cast<size_t>(entries.shape[byColumn] / height) + 1))
    return error;
  if (auto fall = std::ranges::is_sorted_until(starts); fall != starts.end())
    return refuse("its array 'indptr' decreases at element {0}",
                  fall - starts.begin());
  if (starts.front() != 0 || starts.back() != std::ssize(indices))
    return refuse("its array 'indptr' runs from {0} to {1}, but 'indices' has "
                  "{2} elements",
                  starts.front(), starts.back(), indices.size());
  if (Error error = verifyCount("data", data.bytes.size() / data.dtype.bytes,
                                indices.size() * height * width))
    return error;
  if (Error error =
          verifyRange("indices", indices, entries.shape[!byColumn] / width))
    return error;
  size_t item = 0;
  for (int64_t major = 0; major + 1 < std::ssize(starts); ++major)
    for (int64_t block = starts[major]; block < starts[major + 1]; ++block)
      for (int64_t inner = 0; inner < height * width; ++inner) {
        std::array<int64_t, 2> place{};
        place[byColumn] = (major * height) + (inner / width);
        place[!byColumn] = (indices[block] * width) + (inner % width);
        addEntry(place, item++);
      }
  return Error::success();
}

Error NpzReader::readDiagonals() {
  Integers offsets;
  if (Error error = readIntegers("offsets", offsets))
    return error;
  if (data.shape.size() != 2 || data.shape[0] != std::ssize(offsets))
    return refuse(
        "its array 'data' does not have one row for each of 'offsets'");
  int64_t columns = std::min(data.shape[1], entries.shape[1]);
  for (auto [diagonal, offset] : enumerate(offsets))
    for (int64_t column = 0; column < columns; ++column) {
      size_t item = (diagonal * data.shape[1]) + column;
      // As in SciPy, the zeros on a diagonal are no entries.
      if (offset <= column && offset > column - entries.shape[0] &&
          any_of(ArrayRef(data.bytes)
                     .slice(item * data.dtype.bytes, data.dtype.bytes),
                 [](char byte) { return byte != 0; }))
        addEntry({column - offset, column}, item);
    }
  return Error::success();
}

Expected<NpzContents> NpzReader::readOnlyArray() {
  unz_global_info64 info{};
  std::array<char, 1024> name{};
  unzGetGlobalInfo64(archive, &info);
  if (info.number_entry != 1)
    return refuse(
        "it has {0} arrays, and no array 'format' as "
        "scipy.sparse.save_npz writes; save one array with numpy.save",
        info.number_entry);
  unzGoToFirstFile(archive);
  unzGetCurrentFileInfo64(archive, nullptr, name.data(), name.size() - 1,
                          nullptr, 0, nullptr, 0);
  if (Error error = readArray(StringRef(name.data()).rsplit('.').first, data))
    return error;
  return std::move(data);
}

Expected<NpzContents> NpzReader::read() {
  if (!has("format"))
    return readOnlyArray();
  // The name is the file's last three characters, of one byte each or of four.
  Expected<std::string> stored = readMember("format");
  if (!stored)
    return stored.takeError();
  std::erase(*stored, '\0');
  StringRef format = StringRef(*stored).take_back(3);
  if (!is_contained({"csr", "csc", "bsr", "coo", "dia"}, format))
    return refuse("its array 'format' is none of csr, csc, bsr, coo and dia");
  Integers shape;
  if (Error error = readIntegers("shape", shape))
    return error;
  if (shape.size() == 1 && format == "csr")
    shape.insert(shape.begin(), 1);
  if (shape.empty() || *min_element(shape) < 0 ||
      (shape.size() != 2 && format != "coo"))
    return refuse("its array 'shape' is no shape for the format {0}", format);
  entries.shape.assign(shape.begin(), shape.end());
  if (Error error = readData())
    return error;
  Error error = format == "coo"   ? readCoordinates()
                : format == "dia" ? readDiagonals()
                                  : readCompressed(format);
  if (error)
    return error;
  return std::move(entries);
}

Expected<NpzContents> mlir::raddle::readNpz(const std::string &path) {
  if (access(path.c_str(), R_OK) != 0)
    return refuse("cannot read it: {0}", errnoAsErrorCode().message());
  std::unique_ptr<void, int (*)(unzFile)> archive(unzOpen64(path.c_str()),
                                                  unzClose);
  if (!archive)
    return refuse("it is cut off, or is no zip archive");
  return NpzReader(archive.get()).read();
}

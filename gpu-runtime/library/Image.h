// All that a library holds besides machine code, and its form as bytes.
//
// Each library contains the code that reads its image, so the form is free to
// change.

#ifndef RADDLE_GPU_RUNTIME_LIBRARY_IMAGE_H
#define RADDLE_GPU_RUNTIME_LIBRARY_IMAGE_H

#include "gpu-runtime/Program.h"

#include <cstring>
#include <type_traits>

namespace raddle_runtime {

/// A size, stride or offset that the type leaves open.
constexpr int64_t kDynamic = INT64_MIN;

/// An argument or a result.
struct Parameter {
  /// As in "argument 1 (tensor<?xf32>)".
  std::string description;
  /// Else it is a scalar or a vector, in host memory.
  bool isArray = false;
  /// Unlike a tensor, it is a place and not a value.
  bool isMemref = false;
  /// Whether the function may change this argument.
  bool isWritten = false;
  int64_t elementBytes = 0;
  std::vector<int64_t> shape;
  /// Empty for dense rows.
  std::vector<int64_t> strides;
  int64_t offset = 0;
};

struct Signature {
  std::string name;
  size_t numArguments = 0;
  /// The arguments, then the results.
  std::vector<Parameter> parameters;
  /// If so, its code takes one more argument: whether they are trusted.
  bool takesPatterns = false;
};

/// The whole program, compiled for one chip.
struct Form {
  std::string chip;
  int capability = 0;
  /// Whether it runs on no later chip.
  bool isExclusive = false;
  int64_t sharedBytes = 0;
  ProgramTables tables;

  struct Site {
    std::string place;
    std::string message;
  };
  std::vector<Site> sites;
};

struct Image {
  std::vector<Signature> functions;
  /// Best first.
  std::vector<Form> forms;
};

/// Passes each field to an ImageWriter or an ImageReader. The bindings stop
/// compiling when a struct gains a field that is not passed here.
template <typename Archive, typename T>
void transfer(Archive &archive, T &value) {
  auto each = [&](auto &...fields) { (transfer(archive, fields), ...); };
  if constexpr (std::is_same_v<T, std::string_view>) {
    archive.blob(value);
  } else if constexpr (std::is_trivially_copyable_v<T>) {
    archive.bytes(&value, sizeof value);
  } else if constexpr (requires { value.resize(0); }) {
    size_t size = value.size();
    each(size);
    value.resize(size);
    if constexpr (std::is_same_v<T, std::string>)
      archive.bytes(value.data(), size);
    else
      for (auto &element : value)
        each(element);
  } else if constexpr (std::is_same_v<T, ProgramTables::Kernel>) {
    auto &[module, name, offsets, sizes] = value;
    each(module, name, offsets, sizes);
  } else if constexpr (std::is_same_v<T, ProgramTables::Global>) {
    auto &[space, bytes, contents, places] = value;
    each(space, bytes, contents, places);
  } else if constexpr (std::is_same_v<T, ProgramTables>) {
    auto &[modules, kernels, globals] = value;
    each(modules, kernels, globals);
  } else if constexpr (std::is_same_v<T, Parameter>) {
    auto &[text, isArray, isMemref, isWritten, bytes, shape, strides, offset] =
        value;
    each(text, isArray, isMemref, isWritten, bytes, shape, strides, offset);
  } else if constexpr (std::is_same_v<T, Signature>) {
    auto &[name, numArguments, parameters, takesPatterns] = value;
    each(name, numArguments, parameters, takesPatterns);
  } else if constexpr (std::is_same_v<T, Form::Site>) {
    auto &[place, message] = value;
    each(place, message);
  } else if constexpr (std::is_same_v<T, Form>) {
    auto &[chip, capability, isExclusive, sharedBytes, tables, sites] = value;
    each(chip, capability, isExclusive, sharedBytes, tables, sites);
  } else {
    auto &[functions, forms] = value;
    each(functions, forms);
  }
}

/// Weights lie apart from the tables, once for all forms.
struct ImageWriter {
  void bytes(const void *data, size_t size) {
    tables.append(static_cast<const char *>(data), size);
  }
  void blob(std::string_view contents) {
    auto [known, isNew] = offsets.try_emplace(contents, weights.size());
    if (isNew)
      weights += contents;
    std::array<size_t, 2> range = {known->second, contents.size()};
    bytes(&range, sizeof range);
  }

  std::string tables;
  std::string weights;
  std::unordered_map<std::string_view, size_t> offsets;
};

struct ImageReader {
  void bytes(void *data, size_t size) {
    std::memcpy(data, tables, size);
    tables += size;
  }
  void blob(std::string_view &contents) {
    std::array<size_t, 2> range{};
    bytes(&range, sizeof range);
    contents = {weights + range[0], range[1]};
  }

  const char *tables;
  const char *weights;
};

} // namespace raddle_runtime

#endif // RADDLE_GPU_RUNTIME_LIBRARY_IMAGE_H

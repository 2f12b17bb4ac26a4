#include "FileFormat.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;
using namespace mlir::raddle;

constexpr std::pair<FileFormat, StringLiteral> kSuffixes[] = {
    {FileFormat::Npy, ".npy"},
    {FileFormat::Npz, ".npz"},
    {FileFormat::MatrixMarket, ".mtx .mm"},
    {FileFormat::GzippedMatrixMarket, ".mtx.gz .mm.gz"},
    {FileFormat::Mlir, ".mlir"},
    {FileFormat::Bytecode, ".mlirbc"},
    {FileFormat::Ptx, ".ptx"},
    {FileFormat::Cubin, ".cubin"},
    {FileFormat::SharedLibrary, ".so"},
    {FileFormat::Json, ".json"},
    {FileFormat::Svg, ".svg"},
    {FileFormat::Text, ".txt"},
    {FileFormat::Foreign,
     ".gz .bz2 .xz .zst .zip .tar .csv .tsv .xlsx .yaml .yml .mat .h5 .hdf5 "
     ".parquet .pkl .pt .pth .safetensors .onnx .tns .png .a .o .dll .ll "
     ".bc .fatbin .sass .c .cpp .cu .h .py"}};

FileFormat mlir::raddle::getFormatOfName(StringRef path) {
  for (auto [format, suffixes] : kSuffixes)
    for (StringRef suffix : split(suffixes, ' '))
      if (path.ends_with_insensitive(suffix))
        return format;
  return FileFormat::Unnamed;
}

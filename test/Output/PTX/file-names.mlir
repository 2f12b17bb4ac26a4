// No character of a file's name ends its string in PTX.
// RUN: raddle compile %s --line-info --emit ptx -o - | FileCheck %s
// RUN: raddle compile %s --line-info --emit cubin -o %t.cubin

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  // CHECK-DAG: .file {{[0-9]}} "my 'final' model.py"
  %a = arith.negf %x : tensor<4xf32> loc("my \22final\22 model.py":1:2)
  // CHECK-DAG: .file {{[0-9]}} "C:/models/'/"
  %b = arith.mulf %a, %x : tensor<4xf32> loc("C:\\models\\\22\\":1:2)
  // CHECK-DAG: .file {{[0-9]}} "'\n.entry e\303\251"
  %c = math.absf %b : tensor<4xf32> loc("\22\0A.entry e\C3\A9":1:2)
  return %c : tensor<4xf32>
}

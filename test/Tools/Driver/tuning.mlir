// RUN: rm -rf %t && mkdir %t && cd %t
// RUN: raddle tune %s --list --arch sm_80 > list && FileCheck %s --check-prefix=LIST < list
// LIST:      {{^[0-9a-f]{16} map_0}} (tensor<9000xf32>,
// LIST-NEXT:   #raddle.schedule<map, tile = [1, 512], warps = 4>
// LIST-NEXT:   #raddle.schedule<map,

// RUN: not raddle tune %s --device sim --input random -o tuning.json 2>&1 | FileCheck %s --check-prefix=GPU
// RUN: not ls tuning.json
// GPU: tuning needs a GPU{{.*}}--list

// A file as docs/tuning.md shows it, for the listed kernel.
// RUN: sed -E '1!d; s|(.{16}).*|s/KEY/\1/|' list | sed -f - %S/Inputs/tuning.json > good
// DEFINE: %{use} = raddle compile %s --arch sm_80 --emit scheduled -o - --tuning
// RUN: %{use} good 2>&1 | FileCheck %s --check-prefix=USED --implicit-check-not=warning --implicit-check-not=raddle.tuning
// USED: #raddle.schedule<map, tile = [1, 2048], warps = 2>

// RUN: raddle explain %s --arch sm_80 --tuning good | FileCheck %s --check-prefix=USED
// RUN: not raddle explain %s --tuning absent

// As Windows saves it, and with fields that a later version may add.
// RUN: printf '\357\273\277' > saved && sed -e 's/$/\r/' -e 's/"arch"/"later": [], &/' good >> saved
// RUN: %{use} saved | FileCheck %s --check-prefix=USED

// The key ignores names and places, but not the code or the options.
// RUN: sed 's/@main/@other/; 1d' %s | raddle compile - --arch sm_80 --emit scheduled -o - --tuning good | FileCheck %s --check-prefix=USED
// RUN: sed s/9000/9001/g %s | raddle compile - --arch sm_80 --emit scheduled -o - --tuning good 2>&1 | FileCheck %s --check-prefix=UNUSED
// RUN: %{use} good --tf32 2>&1 | FileCheck %s --check-prefix=UNUSED
// UNUSED: warning: the tuning file has no kernel of this program
// UNUSED-NOT: 2048

// A library takes a file for any of its chips.
// RUN: raddle compile %s --tuning good --no-cubin -o libtuned.so 2>&1 | count 0
// RUN: grep -a 'reqntid 64' libtuned.so

// RUN: not raddle compile %s --arch sm_86 --emit ptx -o - --tuning good 2> errors
// BAD: error: cannot use the tuning file 'good': it is for sm_80, not for sm_86
// RUN: sed 's/"version": 1/"version": 2/' good > bad && not %{use} bad 2>> errors
// BAD-NEXT: it has version 2, and this Raddle reads up to version 1
// RUN: head -n 7 good > bad && not %{use} bad 2>> errors
// BAD-NEXT: it is damaged: [8:0
// RUN: not %{use} %s 2>> errors
// BAD-NEXT: it is damaged: [1:
// RUN: echo '{}' > bad && not %{use} bad 2>> errors
// BAD-NEXT: `raddle tune` did not write it
// RUN: not %{use} absent 2>> errors
// BAD-NEXT: 'absent': No such file
// RUN: %python -c "print('[' * 10**6)" > bad && not %{use} bad 2>> errors
// BAD-NEXT: nest too deeply
// RUN: sed /kernels/s/k/K/ good > bad && not %{use} bad 2>> errors
// BAD-NEXT: it needs a "version", an "arch" and "kernels"
// RUN: not %{use} %S/Inputs/tuning.json 2>> errors
// BAD-NEXT: kernel 1 is damaged: its key is not 16 hexadecimal digits
// RUN: sed s/warps/wraps/ good > bad && not %{use} bad 2>> errors
// BAD-NEXT: kernel 1 is damaged: its schedule is wrong: {{.*}}wraps
// RUN: sed 's/"schedule"/"plan"/' good > bad && not %{use} bad 2>> errors
// BAD-NEXT: kernel 1 is damaged: missing value at kernel.schedule
// RUN: sed 's/<map, tile = \[1,/<mma, tile = [64, 64,/' good > bad && not %{use} bad 2>> errors
// BAD-NEXT: tuning.mlir:{{.*}} error: {{.*}}schedule
// RUN: FileCheck %s --check-prefix=BAD < errors

// RUN: raddle compile %s --emit ptx -o - | not grep -F .loc
// RUN: raddle compile %s --emit cubin --line-info -o lines.cubin
// RUN: raddle compile %s --emit ptx --line-info -o - | FileCheck %s --check-prefix=LINES --implicit-check-not=', debug'
func.func @main(%x: tensor<9000xf32>) -> tensor<9000xf32> {
  // LINES: .loc 1 [[@LINE+2]] 8
  // LINES: .file 1 "{{.*}}tuning.mlir"
  %y = arith.negf %x : tensor<9000xf32>
  return %y : tensor<9000xf32>
}

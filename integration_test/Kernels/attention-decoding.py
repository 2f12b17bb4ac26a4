# Decoding reads each key that it needs once, however its heads are written.
# REQUIRES: ml_dtypes
# RUN: %python %s %t

from lettered import Program, Term
from softmaxes import PRODUCTS, ROUNDING, hide, score, softmax, weigh

SIZES = {"b": 2, "k": 2, "g": 4, "h": 8, "i": 1, "j": 1024, "d": 64, "e": 64}
LENGTHS = [300, 130]


def merged(p, term, letters, size):
    """Collapses the third dimension into the second."""
    letters = term.letters[0] + letters + term.letters[3:]
    groups = [[0], [1, 2], *([dim] for dim in range(3, len(term.letters)))]
    kinds = p.type(term.letters, "f16"), p.type(letters, "f16")
    name = p.emit(
        f"tensor.collapse_shape {term.name} {groups} : {kinds[0]} into {kinds[1]}"
    )
    data = term.data.reshape(len(term.data), size, *term.data.shape[3:])
    return Term(name, letters, "f16", data)


def copied(p, term, letters):
    body = "%r = arith.bitcast %a : f16 to f16"
    return p.map(body, lambda x: x, term, letters=letters, element="f16")


def repeated(p, head):
    return merged(p, copied(p, p.argument("bkj" + head), "bkgj" + head), "h", 8)


def broadcast(p, head):
    return copied(p, p.argument("bj" + head), "bhj" + head)


def shared_prefix(p, head):
    return copied(p, p.argument("hj" + head), "bhj" + head)


def paged(p, head):
    p.sizes |= {"n": 64, "s": 16, "p": 128}
    pool = p.argument("psh" + head)
    table = p.argument("bn", "i32", p.rng.permutation(128).reshape(2, 64))
    body = f"""%page = arith.index_cast %a : i32 to index;
        %r = tensor.extract {pool.name}[%page, $s, $h, ${head}] : {p.type(pool.letters, "f16")}"""

    def gather(page, x, h, s):
        return pool.data[page, s, h, x]

    pages = p.map(body, gather, table, letters="bnsh" + head, element="f16")
    return merged(p, pages, "j", 1024)


def check(make, arch, heads, queries="bhid", lengths=None, dynamic="", **sizes):
    p = Program(SIZES | sizes, dynamic)
    q, k, v = p.argument(queries), make(p, "d"), make(p, "e")
    logits = score(p, q, k)
    if lengths:
        condition = "%n = arith.index_cast %b : i32 to index; %seen = arith.cmpi slt, $j, %n : index"
        limit = p.argument("b", "i32", lengths)
        logits = hide(p, logits, condition, lambda n, j: j < n, limit)
    launches, _ = p.run([weigh(p, softmax(p, logits), v)], arch, ROUNDING)
    assert [launch["kernel"].split("_")[0] for launch in launches] == ["attention"] * 2
    # Whole tiles are read, and the queries and the table beside them.
    keys = sum(-(-length // 64) * 64 for length in lengths or [1024] * 2)
    assert 32 * launches[0]["global_load_sectors"] < 1.2 * keys * heads * 2 * 64 * 2
    assert launches[0]["grid"][0] >= 4 * 2 * heads


for arch in PRODUCTS:
    check(lambda p, head: p.argument("bkj" + head), arch, 2, "bkgid")
    check(lambda p, head: p.argument("bhj" + head), arch, 8, "bhd")
    check(repeated, arch, 2)
    check(repeated, arch, 2, i=3)
    check(repeated, arch, 2, dynamic="ij", i=2)
    check(broadcast, arch, 1)
    check(shared_prefix, arch, 4)
    check(repeated, arch, 2, lengths=LENGTHS)
    check(paged, arch, 8, lengths=LENGTHS)

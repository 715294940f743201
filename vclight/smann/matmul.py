"""Matrix products on the CPU, of matrices that lie scattered in a flat array, as the patches of an image do.

oneDNN and MKL are tuned for wide layers. On 16 and 32 channels they reach a third of this speed.
"""

from itertools import product
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from vclight.utils.jit import compile_kernel

IndexedMatrix = tuple[np.ndarray, np.ndarray, np.ndarray]
"""(values, rows, columns): entry [r, c] is values[rows[r] + columns[c]]."""

_HAS_WIDE_REGISTERS = bool(binding.get_host_cpu_features().get("avx512f"))
_LANES = 16 if _HAS_WIDE_REGISTERS else 8
_TILE_ROWS = (
    8 if _HAS_WIDE_REGISTERS else 6
)  # As many sums in flight as the registers hold, to hide the latency of each.


@intrinsic(prefer_literal=True)
def _add_tile(_: Any, out: Any, left: Any, right: Any, row: Any, column: Any, layer: Any, vectors: Any) -> Any:
    """A few rows by a few vectors. Numba would not keep the sums in registers, so this is in LLVM's terms."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector, integer = ir.VectorType(ir.FloatType(), _LANES), context.get_value_type(types.intp)

        def arrays(index: int) -> list[Any]:
            parts = zip(signature.args[index], cgutils.unpack_tuple(builder, arguments[index]), strict=True)
            return [context.make_array(kind)(context, builder, part) for kind, part in parts]

        def entry(array: Any, index: Any) -> Any:
            return builder.load(builder.gep(array.data, [index]))

        def vector_at(start: Any, offset: Any) -> Any:
            return builder.bitcast(builder.gep(start, [offset]), vector.as_pointer())

        def spread(number: Any) -> Any:
            first = builder.insert_element(vector(ir.Undefined), number, integer(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), _LANES)(None))

        (out, out_rows, out_columns), (left, left_rows, left_columns) = arrays(0), arrays(1)
        right, (row, column) = context.make_array(signature.args[2])(context, builder, arguments[2]), arguments[3:5]
        depth, width = cgutils.unpack_tuple(builder, right.shape)
        columns = [integer(v * _LANES) for v in range(vectors.literal_value)]
        # Past the end the last row repeats, and its result is stored more than once.
        last, rows = builder.sub(out_rows.nitems, integer(1)), [builder.add(row, integer(r)) for r in range(_TILE_ROWS)]
        rows = [builder.select(builder.icmp_signed("<", r, last), r, last) for r in rows]
        sources = [builder.gep(left.data, [entry(left_rows, r)]) for r in rows]
        targets = [
            vector_at(builder.gep(out.data, [entry(out_rows, r)]), entry(out_columns, builder.add(column, c)))
            for r in rows
            for c in columns
        ]
        starts, floor = targets, None
        if layer != types.none:
            bias, floor = cgutils.unpack_tuple(builder, arguments[5])
            bias = builder.gep(context.make_array(layer[0])(context, builder, bias).data, [column])
            starts, floor = [vector_at(bias, c) for c in columns] * _TILE_ROWS, spread(floor)
        sums = [cgutils.alloca_once_value(builder, builder.load(start, align=4)) for start in starts]
        right_row = cgutils.alloca_once_value(builder, builder.gep(right.data, [column]))
        with cgutils.for_range(builder, depth) as loop:
            factors = [builder.load(vector_at(builder.load(right_row), c), align=4) for c in columns]
            offset = entry(left_columns, loop.index)
            numbers = [spread(builder.load(builder.gep(source, [offset]))) for source in sources]
            for total, pair in zip(sums, product(numbers, factors), strict=True):
                term = builder.fmul(*pair, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
            builder.store(builder.gep(builder.load(right_row), [width]), right_row)
        for target, total in zip(targets, map(builder.load, sums), strict=True):
            raised = total if floor is None else builder.select(builder.fcmp_ordered("<", total, floor), floor, total)
            builder.store(raised, target, align=4)

    return types.void(out, left, right, row, column, layer, vectors), generate


@compile_kernel(nogil=True)
def accumulate_matmul(out: IndexedMatrix, left: IndexedMatrix, right: np.ndarray, layer: Any) -> None:
    """out += left @ right, in float32. `right` is contiguous, and the columns of `out` come in runs of 16.

    With a `layer`, (bias, floor), it is out = maximum(bias + left @ right, floor).
    """
    width = right.shape[1]
    paired = width - width % (2 * _LANES)
    for row in range(0, len(out[1]), _TILE_ROWS):
        for column in range(0, paired, 2 * _LANES):
            _add_tile(out, left, right, row, column, layer, 2)  # type: ignore[call-arg]
        for column in range(paired, width, _LANES):
            _add_tile(out, left, right, row, column, layer, 1)  # type: ignore[call-arg]


@compile_kernel(nogil=True)
def to_indexed_matrix(matrix: np.ndarray) -> IndexedMatrix:
    return matrix.reshape(-1), np.arange(len(matrix)) * matrix.shape[1], np.arange(matrix.shape[1])


@compile_kernel(nogil=True)
def allocate_aligned_zeros(count: int) -> np.ndarray:
    """A vector that straddles two lines of the cache takes twice as long to load."""
    room = np.zeros(count + 16, np.float32)
    start = -np.int64(room.ctypes.data) % 64 // 4
    return room[start : start + count]

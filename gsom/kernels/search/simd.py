"""Vector instructions for the CPU search, written as portable LLVM IR through Numba's intrinsics.

Numba's own vectoriser keeps sums in memory; a product at the processor's full rate needs them in registers.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

from gsom.kernels.search.contract import ABSOLUTES, LARGEST, PARTIAL_SUMS, SQUARES

_ASKED = config.CPU_FEATURES  # type: ignore[attr-defined]
_FEATURES = binding.get_host_cpu_features().flatten() if _ASKED is None else _ASKED
LANES = 16 if "+avx512bw" in _FEATURES else 8
# A tile is TILE_ROWS rows against one PANEL of neurons: its sums and operands fill the vector registers.
TILE_ROWS = 8 if LANES == 16 else 5
PANEL = 2 * LANES
SCAN = 32  # scores compared at once

_I16, _I32, _F32 = ir.IntType(16), ir.IntType(32), ir.FloatType()


class _Vectors:
    """Vector loads, stores and arithmetic on the arguments of one intrinsic."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.builder = builder
        self.arguments = [
            context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
            for kind, value in zip(signature.args, arguments, strict=True)
        ]

    def _address(self, data: Any, kind: Any, *offsets: Any) -> Any:
        for offset in offsets:
            data = self.builder.gep(data, [cgutils.intp_t(offset) if isinstance(offset, int) else offset])
        return self.builder.bitcast(data, kind.as_pointer())

    def load(self, data: Any, kind: Any, *offsets: Any) -> Any:
        return self.builder.load(self._address(data, kind, *offsets), align=4)

    def load_doubles(self, data: Any, start: Any, mask: Any) -> Any:
        """Floats of either size as float64. Outside `mask` they are 0, and no memory is read."""
        b, lanes, narrow = self.builder, mask.type.count, data.type.pointee == _F32
        kind = ir.VectorType(data.type.pointee, lanes)
        arguments = self._address(data, kind, start), _I32(4), mask, kind(None)
        load = cgutils.get_or_insert_function(
            b.module,
            ir.FunctionType(kind, [argument.type for argument in arguments]),
            f"llvm.masked.load.v{lanes}f{32 if narrow else 64}.p0",
        )
        loaded = b.call(load, arguments)
        return b.fpext(loaded, ir.VectorType(ir.DoubleType(), lanes)) if narrow else loaded

    def store(self, value: Any, data: Any, *offsets: Any) -> None:
        self.builder.store(value, self._address(data, value.type, *offsets), align=4)

    def times(self, value: Any, factor: int) -> Any:
        return self.builder.mul(value, value.type(factor))

    def pick(self, vector: Any, lanes: Any) -> Any:
        return self.builder.shuffle_vector(vector, vector, ir.VectorType(_I32, len(lanes))(list(lanes)))

    def spread(self, scalar: Any, lanes: int = LANES) -> Any:
        vector = self.builder.insert_element(ir.VectorType(scalar.type, lanes)(None), scalar, _I32(0))
        return self.pick(vector, [0] * lanes)

    def prefer(self, comparison: str, first: Any, second: Any) -> Any:
        """Minimum ("<") or maximum (">"); `second` where `first` is NaN."""
        return self.builder.select(self.builder.fcmp_ordered(comparison, first, second), first, second)

    def add_pair_products(self, total: Any, x: Any, w: Any) -> Any:
        """Each lane holds two int16; LLVM turns this pattern into one multiply-add (pmaddwd, vpdpwssd)."""
        b, narrow, wide = self.builder, ir.VectorType(_I16, 2 * LANES), ir.VectorType(_I32, 2 * LANES)
        products = b.mul(b.sext(b.bitcast(x, narrow), wide), b.sext(b.bitcast(w, narrow), wide))
        even, odd = (self.pick(products, range(first, 2 * LANES, 2)) for first in (0, 1))
        return b.add(total, b.add(even, odd))

    def absolute_difference(self, x: Any, w: Any) -> Any:
        b, floats = self.builder, ir.VectorType(_F32, LANES)
        difference = b.bitcast(b.fsub(b.bitcast(x, floats), b.bitcast(w, floats)), x.type)
        return b.bitcast(b.and_(difference, x.type(0x7FFFFFFF)), floats)

    def fold(self, reduction: int, total: Any, x: Any, w: Any) -> Any:
        """Take one more word of a row and of LANES neurons into their totals. A NaN word adds nothing."""
        if reduction == SQUARES:
            return self.add_pair_products(total, x, w)
        if reduction == LARGEST:
            return self.prefer(">", self.absolute_difference(x, w), total)
        return self.builder.fadd(total, self.prefer(">", self.absolute_difference(x, w), total.type(None)))


def _tile(reduction: int) -> Callable[..., None]:
    """Row r and neuron j score bias[j] + scale[j] · row_scale[r] · (start + the fold of the two).

    It covers TILE_ROWS rows from `row`, and PANEL neurons from `neuron`, whose scores go from `column` on.
    Rows are `(rows, words)` and panels `(panels, words, PANEL)`, both int32: a word holds two int16
    features, or one float32.
    """
    words_type, floats = ir.VectorType(_I32, LANES), ir.VectorType(_F32, LANES)

    def generate(context: Any, b: Any, signature: Any, arguments: Any) -> None:
        v = _Vectors(context, b, signature, arguments)
        rows, row_scale, row, panels, bias, scale, neuron, words, start, scores, stride, column = v.arguments
        first = v.spread(b.trunc(start, _I32)) if reduction == SQUARES else floats(None)
        totals = [[cgutils.alloca_once_value(b, first) for _ in range(2)] for _ in range(TILE_ROWS)]
        lines = [b.add(row, row.type(r)) for r in range(TILE_ROWS)]
        with cgutils.for_range(b, words) as loop:
            place = b.mul(neuron, words), v.times(loop.index, PANEL)
            halves = [v.load(panels, words_type, *place, half) for half in (0, LANES)]
            for line, pair in zip(lines, totals, strict=True):
                x = v.spread(v.load(rows, _I32, b.mul(line, words), loop.index))
                for total, w in zip(pair, halves, strict=True):
                    b.store(v.fold(reduction, b.load(total), x, w), total)
        for side, half in enumerate((0, LANES)):
            offset, factor = v.load(bias, floats, neuron, half), v.load(scale, floats, neuron, half)
            for line, pair in zip(lines, totals, strict=True):
                total = b.sitofp(b.load(pair[side]), floats) if reduction == SQUARES else b.load(pair[side])
                total = b.fmul(
                    b.fmul(total, factor), v.spread(v.load(row_scale, _F32, line)), flags=["contract"]
                )
                v.store(b.fadd(total, offset, flags=["contract"]), scores, b.mul(line, stride), column, half)

    def typing(
        _: Any, rows: Any, row_scale: Any, row: Any, panels: Any, bias: Any, scale: Any,
        neuron: Any, words: Any, start: Any, scores: Any, stride: Any, column: Any,
    ) -> Any:  # fmt: skip
        size = types.intp
        return types.void(
            rows, row_scale, size, panels, bias, scale, size, size, size, scores, size, size
        ), generate

    return intrinsic(typing)


product_tile, absolute_tile, largest_tile = _tile(SQUARES), _tile(ABSOLUTES), _tile(LARGEST)


def _total(reduction: int) -> Callable[..., float]:
    """The float64 sum of the squared or absolute `(row - weight) * stretch`, where NaN counts as 0."""
    doubles, places = ir.VectorType(ir.DoubleType(), PARTIAL_SUMS), ir.VectorType(_I32, PARTIAL_SUMS)
    strict = ["nsz"]  # Numba lets LLVM reorder and fuse whatever has no flag of its own

    def generate(context: Any, b: Any, signature: Any, arguments: Any) -> Any:
        v = _Vectors(context, b, signature, arguments)
        *vectors, count = v.arguments
        total = cgutils.alloca_once_value(b, doubles(None))

        def add(start: Any, mask: Any) -> None:
            row, weight, stretch = (v.load_doubles(data, start, mask) for data in vectors)
            offset = b.fmul(b.fsub(row, weight, flags=strict), stretch, flags=strict)
            term = (
                b.fmul(offset, offset, flags=strict)
                if reduction == SQUARES
                else v.prefer(">", offset, b.fneg(offset))
            )
            b.store(b.fadd(b.load(total), v.prefer(">", term, doubles(None)), flags=strict), total)

        whole = b.udiv(count, count.type(PARTIAL_SUMS))
        with cgutils.for_range(b, whole) as loop:
            add(v.times(loop.index, PARTIAL_SUMS), ir.VectorType(ir.IntType(1), PARTIAL_SUMS)(1))
        rest = b.trunc(b.urem(count, count.type(PARTIAL_SUMS)), _I32)
        with b.if_then(b.icmp_signed(">", rest, _I32(0))):
            mask = b.icmp_signed("<", places([*range(PARTIAL_SUMS)]), v.spread(rest, PARTIAL_SUMS))
            add(v.times(whole, PARTIAL_SUMS), mask)
        vector = b.load(total)
        while half := vector.type.count // 2:
            vector = b.fadd(v.pick(vector, range(half)), v.pick(vector, range(half, 2 * half)), flags=strict)
        return b.extract_element(vector, _I32(0))

    def typing(_: Any, row: Any, weight: Any, stretch: Any, count: Any) -> Any:
        if all(vector.layout == "C" for vector in (row, weight, stretch)):
            return types.float64(row, weight, stretch, types.intp), generate
        return None

    return intrinsic(typing)


sum_of_squares, sum_of_absolutes = _total(SQUARES), _total(ABSOLUTES)


@intrinsic
def lowest(_: Any, scores: Any, start: Any, count: Any) -> Any:
    """The least of `count` float32 scores from flat place `start`; `count` is a multiple of SCAN."""

    def generate(context: Any, b: Any, signature: Any, arguments: Any) -> Any:
        v, floats = _Vectors(context, b, signature, arguments), ir.VectorType(_F32, SCAN)
        data, first, length = v.arguments
        least = cgutils.alloca_once_value(b, floats(float("inf")))
        with cgutils.for_range(b, b.udiv(length, length.type(SCAN))) as loop:
            b.store(
                v.prefer("<", b.load(least), v.load(data, floats, first, v.times(loop.index, SCAN))), least
            )
        vector = b.load(least)
        while half := vector.type.count // 2:
            vector = v.prefer("<", v.pick(vector, range(half)), v.pick(vector, range(half, 2 * half)))
        return b.extract_element(vector, _I32(0))

    return types.float32(scores, types.intp, types.intp), generate


@intrinsic
def within(_: Any, scores: Any, start: Any, limit: Any) -> Any:
    """A bit for each of the SCAN scores from flat place `start`, set if it is at most `limit`."""

    def generate(context: Any, b: Any, signature: Any, arguments: Any) -> Any:
        v = _Vectors(context, b, signature, arguments)
        data, first, most = v.arguments
        flags = b.fcmp_ordered("<=", v.load(data, ir.VectorType(_F32, SCAN), first), v.spread(most, SCAN))
        return b.zext(b.bitcast(flags, ir.IntType(SCAN)), cgutils.intp_t)

    return types.intp(scores, types.intp, types.float32), generate


@intrinsic
def lowest_bit(_: Any, flags: Any) -> Any:
    def generate(context: Any, b: Any, signature: Any, arguments: Any) -> Any:
        return b.cttz(arguments[0], cgutils.true_bit)

    return types.intp(types.intp), generate


@intrinsic
def bits_set(_: Any, flags: Any) -> Any:
    def generate(context: Any, b: Any, signature: Any, arguments: Any) -> Any:
        return b.ctpop(arguments[0])

    return types.intp(types.intp), generate

"""Compiling a rule so that a slip is reported at its own line, in the rule or in any helper that it calls.

numba's `boundscheck` alone names no line, and does not reach a helper, which has its own flags and its own cache.
"""

import linecache
import re
from contextlib import suppress
from traceback import walk_tb
from typing import Any

from numba import njit
from numba.core import cgutils, ir, types
from numba.core.callconv import CPUCallConv
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.cpu import CPUContext
from numba.core.errors import ConstantInferenceError, ForceLiteralArg, TypingError
from numba.core.ir_utils import build_definitions
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering
from numba.core.untyped_passes import InlineInlinables
from numba.extending import is_jitted

_CHECKED_HELPERS: dict[Any, Any] = {}
SLIP = re.compile(r"<slip>(.*?)</slip>", re.DOTALL)  # it outlasts the pages that numba adds for each caller


class _Compiler(CompilerBase):
    def compile_extra(self, func: Any) -> Any:
        try:
            return super().compile_extra(func)
        except Exception as error:
            if isinstance(error, ForceLiteralArg) or SLIP.search(str(error)) or func.__module__.startswith("arena."):
                raise
            raise TypingError(f"<slip>{_report(func.__code__, error)}</slip>") from None

    def define_pipelines(self) -> list[Any]:
        pipeline = DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.add_pass_after(_CheckHelpers, InlineInlinables)
        pipeline.passes = [(_NameLines if step is NativeLowering else step, about) for step, about in pipeline.passes]
        pipeline.finalize()
        return [pipeline]


def _report(code: Any, error: Exception) -> str:
    """Why this function did not compile, and where. Many of numba's errors have no place, though its frames do."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    lines = [one.strip() for one in text.splitlines() if one.strip() and not one.startswith("Failed in ")]
    cause = " ".join(lines[: 1 + lines[0].endswith(":")]) if lines else "numba cannot mix the kinds of value here."
    cause = f"The state has no field `{error.args[0]}`." if isinstance(error, KeyError) else cause
    frames = [frame.f_locals for frame, _ in walk_tb(error.__traceback__)]
    holders = [error, *(own.get(name) for own in frames[::-1] for name in ("constraint", "inst"))]
    places = [getattr(holder, "loc", None) for holder in holders]
    found = [place.line for place in places if place and place.filename == code.co_filename]
    found += map(int, re.findall(rf'{re.escape(code.co_filename)}(?:", line |:| \()(\d+)', text))
    own = {line: linecache.getline(code.co_filename, line) for *_, line in code.co_lines() if line}
    for name in re.findall(r"['`](\w+)['`]", cause):
        found += [line for line in sorted(own) if re.search(rf"\b{name}\b", own[line])]
    line = found[0] if found else min(own, key=lambda line: (own[line].startswith("@"), line))
    source = linecache.getline(code.co_filename, line).strip()
    return f'  File "{code.co_filename}", line {line}\n    {source}\n{cause[:300]}'


CHECKED: Any = {"boundscheck": True, "pipeline_class": _Compiler}  # options for `njit`


def _checked(helper: Any) -> Any:
    """A copy with checks. It needs no cache, since it is stored as part of its callers."""
    if helper not in _CHECKED_HELPERS:
        options = helper.targetoptions | CHECKED | {"locals": helper.locals}
        del options["nopython"]
        _CHECKED_HELPERS[helper] = copy = njit(**options)(helper.py_func)
        if not helper._can_compile:  # it declares its types
            for signature in helper.nopython_signatures:
                copy.compile(signature)
            copy.disable_compile()
    return _CHECKED_HELPERS[helper]


@register_pass(mutates_CFG=False, analysis_only=False)
class _CheckHelpers(FunctionPass):
    _name = "arena_check_helpers"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        code = state.func_ir
        for assign in (one for block in code.blocks.values() for one in block.find_insts(ir.Assign)):
            with suppress(ConstantInferenceError):
                if is_jitted(helper := code.infer_constant(assign.target)):
                    assign.value = ir.Global(helper.py_func.__name__, _checked(helper), assign.loc)
        code._definitions = build_definitions(code.blocks)
        return True


class _RaiseAtTheLine(CPUCallConv):
    def return_user_exc(
        self, builder: Any, exc: Any, exc_args: Any = None, loc: Any = None, func_name: Any = None
    ) -> None:
        if builder is (lower := self.context.lower).builder:  # and not that of one of numba's own routines
            loc, func_name = loc or lower.loc, func_name or lower.fndesc.qualname
        super().return_user_exc(builder, exc, exc_args, loc, func_name)


class _Context(CPUContext):
    call_conv = property(_RaiseAtTheLine)


class _Lower(Lower):
    def init(self) -> None:
        super().init()
        self.context.__class__, self.context.lower = _Context, self  # the context is this function's own copy
        self.context.error_model = type(self.context.error_model)(self.call_conv)  # for a division by zero

    def lower_getitem(self, result: Any, expression: Any, array: Any, index: Any, signature: Any) -> Any:
        self._check_flat(array, index)
        return super().lower_getitem(result, expression, array, index, signature)

    def lower_setitem(self, array: Any, index: Any, value: Any, signature: Any) -> Any:
        self._check_flat(array, index)
        return super().lower_setitem(array, index, value, signature)

    def _check_flat(self, array: Any, index: Any) -> None:
        """`boundscheck` overlooks `array.flat[index]`."""
        if isinstance(kind := self.typeof(array.name), types.NumpyFlatType):
            size = self.context.get_function(len, types.intp(kind))(self.builder, [self.loadvar(array.name)])
            place = self.context.cast(self.builder, self.loadvar(index.name), self.typeof(index.name), types.intp)
            cgutils.do_boundscheck(self.context, self.builder, place, size)


@register_pass(mutates_CFG=True, analysis_only=False)
class _NameLines(NativeLowering):
    _name, lowering_class = "arena_name_lines", _Lower

"""Types for checkers: the result of a call is of the same kind as x.

The decorators change nothing at run time. They give a function the overloads that say so.
"""

from collections.abc import Callable
from typing import Any, Concatenate, Literal, ParamSpec, Protocol, TypeVar, cast, overload

from numpy.typing import ArrayLike, NDArray

Axis = int | tuple[int, ...] | None
HostArray = NDArray[Any]


class Tensor(Protocol):
    @property
    def is_cuda(self) -> bool: ...


class GpuArray(Protocol):
    @property
    def __cuda_array_interface__(self) -> Any: ...


class LazyArray(Protocol):
    @property
    def numblocks(self) -> Any: ...


# The kinds of array that come out as they went in. Everything else gives a NumPy array.
Kept = TypeVar("Kept", bound=Tensor | GpuArray | LazyArray)
Rest = ParamSpec("Rest")


class GivesArray(Protocol[Rest]):
    @overload
    def __call__(self, x: Kept, *args: Rest.args, **kwargs: Rest.kwargs) -> Kept: ...
    @overload
    def __call__(self, x: ArrayLike, *args: Rest.args, **kwargs: Rest.kwargs) -> HostArray: ...


class MayGiveStats(Protocol[Rest]):
    @overload
    def __call__(  # type: ignore[overload-overlap]
        self, x: Kept, *args: Any, return_stats: Literal[True], **kwargs: Any
    ) -> tuple[Kept, Kept, Kept]: ...
    @overload
    def __call__(  # type: ignore[overload-overlap]
        self, x: ArrayLike, *args: Any, return_stats: Literal[True], **kwargs: Any
    ) -> tuple[HostArray, HostArray, HostArray]: ...
    @overload
    def __call__(self, x: Kept, *args: Rest.args, **kwargs: Rest.kwargs) -> Kept: ...
    @overload
    def __call__(self, x: ArrayLike, *args: Rest.args, **kwargs: Rest.kwargs) -> HostArray: ...


class GivesGradients(Protocol[Rest]):
    @overload
    def __call__(
        self, dy: Any, x: Kept, *args: Rest.args, **kwargs: Rest.kwargs
    ) -> tuple[Kept, Kept | None, Kept | None]: ...
    @overload
    def __call__(
        self, dy: Any, x: ArrayLike, *args: Rest.args, **kwargs: Rest.kwargs
    ) -> tuple[HostArray, HostArray | None, HostArray | None]: ...


class GivesTwoGradients(Protocol[Rest]):
    @overload
    def __call__(
        self, dy: Any, x: Kept, *args: Rest.args, **kwargs: Rest.kwargs
    ) -> tuple[Kept, Kept | None]: ...
    @overload
    def __call__(
        self, dy: Any, x: ArrayLike, *args: Rest.args, **kwargs: Rest.kwargs
    ) -> tuple[HostArray, HostArray | None]: ...


def gives_gradients(function: Callable[Concatenate[Any, Any, Rest], Any]) -> GivesGradients[Rest]:
    return cast("GivesGradients[Rest]", function)


def gives_two_gradients(
    function: Callable[Concatenate[Any, Any, Rest], Any],
) -> GivesTwoGradients[Rest]:
    return cast("GivesTwoGradients[Rest]", function)


def gives_array(function: Callable[Concatenate[Any, Rest], Any]) -> GivesArray[Rest]:
    return cast("GivesArray[Rest]", function)


def may_give_stats(function: Callable[Concatenate[Any, Rest], Any]) -> MayGiveStats[Rest]:
    return cast("MayGiveStats[Rest]", function)

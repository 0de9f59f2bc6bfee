# The reductions. A Reduction holds a call's checked options, and runs it on any arrays.

SUM, MEAN, MIN, MAX = capi.PN_SUM, capi.PN_MEAN, capi.PN_MIN, capi.PN_MAX
MEAN_STD, MOMENTS = capi.PN_MEAN_STD, capi.PN_MOMENTS
PARTIAL_WORDS = sizeof(capi.pn_partial) // sizeof(double)


cdef Array checked_initial(initial, Type kind):
    """One value of x's type, or None."""
    if initial is None:
        return None
    cdef Array given = view_on_host(initial, "initial")
    if given.view.rank:
        raise ValueError(f"initial has shape {given.shape}; a scalar is needed")
    if given.type.code == capi.PN_BF16:
        given = converted(given, capi.PN_F64)
    if kind.code == capi.PN_BF16:
        return converted(plain_copy(given), capi.PN_BF16)
    with numpy.errstate(all="ignore"):
        stored = given.numpy().astype(numpy_dtype(kind))
    if not capi.pn_is_float(kind.code) and not abs(given.numpy().item() - stored.item()) < 1:
        raise ValueError(f"initial is {initial}, which x's dtype {type_name(kind)} cannot hold")
    return view_ndarray(stored, "initial")


cdef void add_mask_and_results(
    pn_loops *loops, int64_t *origin, Backend backend, Array mask, pn_axes reduced, pn_order order
) noexcept:
    """Completes the loops of a reduction, whose results are dense and lie in `order`."""
    if mask is not None:
        capi.pn_add_operand(loops, capi.PN_MASK, &mask.view)
    capi.pn_add_dense_operand(loops, capi.PN_RESULT, ~reduced, order)
    # Only the CPU's kernels store results backwards.
    capi.pn_run_forwards(loops, reduced if backend.device is not None else ~(<pn_axes>0), origin)


@cython.final
@cython.auto_pickle(True)
cdef class Reduction:
    cdef readonly capi.pn_reduction op
    cdef readonly bint keepdims
    cdef object axis, dtype, initial
    cdef bint skipna
    cdef double ddof

    def __init__(self, op, axis, keepdims, skipna, dtype, initial, ddof):
        self.op, self.axis, self.dtype, self.initial = op, checked_axis(axis), dtype, initial
        self.keepdims = checked_flag(keepdims, "keepdims")
        self.skipna = checked_flag(skipna, "skipna")
        self.ddof = checked_number(ddof, "ddof")

    @property
    def name(self):
        return capi.pn_describe(self.op).name.decode()

    @property
    def outputs(self):
        return capi.pn_describe(self.op).outputs

    cdef bint is_extreme(self) noexcept:
        return capi.pn_describe(self.op).gives == capi.PN_GIVES_X_DTYPE

    cdef Type result_type(self, Library library, Array x, Array out) except *:
        cdef Type kind
        if self.dtype is not None:
            kind = checked_dtype(self.dtype)
            if kind.code == capi.PN_BOOL:
                raise TypeError("dtype must be a float or integer dtype, not bool")
            return kind
        kind = plain(capi.pn_result_dtype(self.op, x.type.code))
        kind.is_long = x.type.is_long and capi.pn_describe(self.op).gives != capi.PN_GIVES_FLOAT64
        # torch can do next to nothing with a uint64, so its own sums are int64.
        if library.is_torch and kind.code == capi.PN_U64 and x.type.code != capi.PN_U64:
            if out is None or out.type.code != capi.PN_U64:
                kind.code = capi.PN_I64
        return kind

    cdef void fill(self, capi.pn_finish_args *args, pn_dtype x, pn_dtype result) noexcept:
        memset(args, 0, sizeof(args[0]))
        args.op, args.x_dtype, args.result_dtype, args.ddof = self.op, x, result, self.ddof
        args.skipna = self.skipna and capi.pn_is_float(x)

    cdef object nothing_selected(self):
        return ValueError(
            f"{self.name} of no elements: x is empty along axis, or where selects nothing "
            "for some result; pass initial"
        )

    def run(self, Backend backend, x, where, out):
        """The result, or a tuple if the reduction has two."""
        cdef Library library = backend.library
        cdef Array source = library.take(x, "x"), target = None, result, spread = None
        cdef pn_axes reduced = axes_named(self.axis, source.view.rank)
        cdef Array mask = take_mask(library, where, source)
        if out is not None:
            target = library.take_out(out)
        cdef Type kind = self.result_type(library, source, target)
        cdef Array initial = checked_initial(self.initial, kind)
        cdef pn_loops loops
        cdef pn_view layout
        capi.pn_start_loops(&loops, &source.view)
        if target is not None:
            capi.pn_lay_out(&layout, &loops, ~reduced, capi.PN_C_ORDER, self.keepdims)
            check_out(target, &layout, kind)
            check_apart(target, source, "x")
            check_apart(target, mask, "where")

        if source.type.is_long and self.is_extreme():
            result = self.long_extreme(backend, source, mask, initial)
        else:
            try:
                if source.count():
                    source, mask = backend.source(source), backend.source(mask)
                    capi.pn_start_loops(&loops, &source.view)
                result = self.new_result(library, kind, &loops, reduced, source)
                if capi.pn_describe(self.op).outputs == 2:
                    spread = self.new_result(library, kind, &loops, reduced, source)
                if source.count():
                    self.launch(backend, &loops, reduced, source, mask, initial, result, spread)
                elif result.count():
                    self.fill_for_nothing(library, source, initial, result, spread)
            finally:
                backend.release()
        if spread is not None:
            return library.give(result), library.give(spread)
        if target is None:
            return library.give(result)
        library.copy(target, result)
        return written_out(out)

    cdef Array new_result(
        self, Library library, Type kind, pn_loops *loops, pn_axes reduced, Array x
    ):
        return new_array(library, kind, loops, ~reduced, capi.PN_ORDER_OF_X, self.keepdims, x)

    cdef int launch(
        self, Backend backend, pn_loops *loops, pn_axes reduced, Array x, Array mask,
        Array initial, Array result, Array spread,
    ) except -1:
        cdef capi.pn_reduce_args args
        cdef pn_nest nest
        cdef int64_t origin[capi.PN_MAX_OPERANDS]
        cdef bint found
        add_mask_and_results(loops, origin, backend, mask, reduced, capi.PN_ORDER_OF_X)
        self.start(&args, &nest, loops, origin, x, mask, result.type.code)
        args.finish.initial = data_of(initial)
        if backend.name == "opencl":
            partials = backend.device.partials(self.op, *opencl_job(&nest, origin), x, mask)
            return self.finish_into(&args.finish, partials, result, spread)

        result, spread = backend.target(result), backend.target(spread)
        args.finish.result = result.view.data + origin[<int>capi.PN_RESULT] * result.view.itemsize
        if spread is not None:
            args.finish.std = <double *>spread.view.data + origin[<int>capi.PN_RESULT]
        if backend.device is None:
            with nogil:
                status = capi.pn_reduce(&args)
            found = succeeded(status)
        else:
            # Whether a mask leaves some minimum or maximum with nothing, only the device can tell.
            may_fail = self.is_extreme() and mask is not None and initial is None
            found = backend.device.reduce(<uintptr_t>&args, may_fail and not args.finish.skipna)
        if not found:
            raise self.nothing_selected()
        backend.deliver(result)
        return backend.deliver(spread)

    cdef void start(
        self, capi.pn_reduce_args *args, pn_nest *nest, pn_loops *loops, int64_t *origin, Array x,
        Array mask, pn_dtype result,
    ) noexcept:
        memset(args, 0, sizeof(args[0]))
        capi.pn_make_nest(nest, loops)
        args.nest, args.x = nest, x.view.data + origin[<int>capi.PN_X]
        if mask is not None:
            args.mask = <uint8_t *>mask.view.data + origin[<int>capi.PN_MASK]
        self.fill(&args.finish, x.type.code, result)

    cdef int finish_into(
        self, capi.pn_finish_args *args, const double[:, ::1] partials, Array result, Array spread
    ) except -1:
        """The results are dense, on the host, and in the order of the partial results."""
        cdef const capi.pn_partial *first = <const capi.pn_partial *>&partials[0, 0]
        args.result, args.std = result.view.data, <double *>data_of(spread)
        with nogil:
            status = capi.pn_finish(args, first, partials.shape[0])
        if not succeeded(status):
            raise self.nothing_selected()
        return 0

    cdef int fill_for_nothing(
        self, Library library, Array x, Array initial, Array result, Array spread
    ) except -1:
        cdef capi.pn_finish_args args
        cdef Array value = view_ndarray(numpy.empty((), f"u{capi.pn_size(result.type.code)}"), "")
        cdef Array unused = view_ndarray(numpy.empty(()), "")
        value.type = plain(result.type.code)
        self.fill(&args, x.type.code, result.type.code)
        args.initial = data_of(initial)
        self.finish_into(&args, numpy.zeros((1, PARTIAL_WORDS)), value, unused)
        library.copy(result, value)
        if spread is not None:
            library.copy(spread, value)
        return 0

    cdef Array long_extreme(self, Backend backend, Array x, Array mask, Array initial):
        """Long doubles would not survive a cast to float64, so the kernels compare their ranks."""
        everything = x.owner if initial is None else numpy.append(x.owner, initial.owner)
        values, ranks = numpy.unique(everything, return_inverse=True)
        ranks = numpy.where(numpy.isnan(values[ranks]), numpy.nan, ranks).ravel()
        first = None if initial is None else ranks[len(ranks) - 1]
        of_ranks = Reduction(self.op, self.axis, self.keepdims, self.skipna, None, first, 0)
        where = None if mask is None else mask.owner
        found = of_ranks.run(backend, ranks[: x.count()].reshape(x.shape), where, None)
        picked = numpy.append(values, numpy.nan)[numpy.nan_to_num(found, nan=-1).astype(numpy.intp)]
        return view_ndarray(numpy.asarray(picked), "the result")

    # ---- In steps, for Moments and Dask ----

    def check(self, x, where):
        """Checks stand-ins for lazy arrays. Gives the reduced axes and the result's dtype."""
        cdef Array source = view_on_host(x, "x")
        cdef pn_axes reduced = axes_named(self.axis, source.view.rank)
        take_mask(NUMPY_LIBRARY, where, source)
        cdef Type kind = self.result_type(NUMPY_LIBRARY, source, None)
        checked_initial(self.initial, kind)
        return listed(reduced), numpy_dtype(kind)

    def partials(self, Backend backend, x, where):
        """What is known after reducing x: float64, of shape (*result's shape, PARTIAL_WORDS)."""
        cdef Array source = backend.library.take(x, "x")
        cdef pn_axes reduced = axes_named(self.axis, source.view.rank)
        cdef Array mask = take_mask(backend.library, where, source), written
        cdef capi.pn_reduce_args args
        cdef pn_loops loops
        cdef pn_nest nest
        cdef pn_view layout
        cdef int64_t origin[capi.PN_MAX_OPERANDS]
        capi.pn_start_loops(&loops, &source.view)
        capi.pn_lay_out(&layout, &loops, ~reduced, capi.PN_C_ORDER, self.keepdims)
        shape = (*shape_of(&layout), PARTIAL_WORDS)
        if not source.count():
            return numpy.zeros(shape)
        try:
            source, mask = backend.source(source), backend.source(mask)
            capi.pn_start_loops(&loops, &source.view)
            add_mask_and_results(&loops, origin, backend, mask, reduced, capi.PN_C_ORDER)
            self.start(&args, &nest, &loops, origin, source, mask, capi.PN_F64)
            if backend.name == "opencl":
                job = opencl_job(&nest, origin)
                return backend.device.partials(self.op, *job, source, mask).reshape(shape)
            partials = numpy.empty(shape)
            written = backend.target(view_ndarray(partials.reshape(-1), "the result"))
            args.partials = <capi.pn_partial *>written.view.data + origin[<int>capi.PN_RESULT]
            if backend.device is None:
                with nogil:
                    status = capi.pn_reduce(&args)
                succeeded(status)
            else:
                backend.device.gather(<uintptr_t>&args, self.op)
            backend.deliver(written)
        finally:
            backend.release()
        return partials

    def merge(self, x_dtype, double[:, ::1] into, const double[:, ::1] other):
        cdef pn_dtype code = type_of(x_dtype, "x").code
        cdef capi.pn_partial *first = <capi.pn_partial *>&into[0, 0]
        with nogil:
            status = capi.pn_merge(
                self.op, code, first, <const capi.pn_partial *>&other[0, 0], into.shape[0]
            )
        succeeded(status)

    def finish(self, x_dtype, partials, bint squared=False):
        """The results along a new first axis: one, or the mean and the std or its square."""
        cdef Array x = view_ndarray(numpy.empty((), x_dtype), "x")
        cdef Type kind = self.result_type(NUMPY_LIBRARY, x, None)
        cdef Array initial = checked_initial(self.initial, kind)
        cdef capi.pn_finish_args args
        shape = partials.shape[: partials.ndim - 1]
        results = numpy.empty((self.outputs, *shape), numpy_dtype(plain(kind.code)))
        self.fill(&args, x.type.code, kind.code)
        args.initial, args.std_squared = data_of(initial), squared
        rows = numpy.ascontiguousarray(partials).reshape(-1, PARTIAL_WORDS)
        last = view_ndarray(results[self.outputs - 1 :], "")
        self.finish_into(&args, rows, view_ndarray(results, ""), last)
        return results.astype(numpy_dtype(kind), copy=False)


cdef tuple opencl_job(pn_nest *nest, int64_t *origin):
    """Each loop's size and steps, from the innermost out, and where x and the mask start."""
    cdef int x = capi.PN_X, mask = capi.PN_MASK, result = capi.PN_RESULT
    loops = []
    for i in reversed(range(nest.rank)):
        step = nest.dims[i].step
        loops.append((nest.dims[i].size, step[x], step[mask], step[result]))
    return loops, origin[x], origin[mask]

# The quick way in for pynorm.torch, whose checks would cost more in Python than a small norm does.

cdef bint is_plain_tensor(Torch torch, tensor, bint records_gradients) except -1:
    if tensor is None:
        return True
    if type(tensor) is not torch.tensor_type and type(tensor) is not torch.parameter_type:
        return False
    return not (records_gradients and tensor.requires_grad)


def infer(Norm norm, x, weight, bias):
    """The norm of a contiguous CPU tensor, if nothing records, traces or transforms the call.

    Otherwise, and for arguments that do not fit, this gives None.
    """
    cdef Backend backend = torch_backend()
    cdef Torch torch = (<TorchLibrary>backend.library).torch
    cdef bint records_gradients = torch.is_grad_enabled()
    if not (
        is_plain_tensor(torch, x, records_gradients)
        and is_plain_tensor(torch, weight, records_gradients)
        and is_plain_tensor(torch, bias, records_gradients)
        and x.is_cpu
    ) or torch.is_watched():
        return None
    cdef NormCall call
    try:
        call = norm.check(backend, x, (weight, bias))
    except (TypeError, ValueError):
        return None
    cdef pn_loops loops
    cdef pn_axes every = capi.pn_every_axis(call.x.view.rank)
    capi.pn_start_loops(&loops, &call.x.view)
    if not (
        capi.pn_is_float(call.x.type.code)
        and call.x.count()
        and capi.pn_is_laid_out(&call.x.view, &loops, every, capi.PN_C_ORDER)
    ):
        return None
    cdef Array y = new_array(
        backend.library, call.result_type, &loops, every, capi.PN_C_ORDER, True, call.x
    )
    norm.launch(backend, call, &loops, y, None, None, False)
    return y.owner

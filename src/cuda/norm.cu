// mvn, group, instance, layer and RMS norms, and normalize.
#include "apply.cuh"
#include "fold.cuh"
#include "resident.cuh"

namespace pn {
namespace {

struct Norm {
    const pn_norm_args &call;
    pn_dtype weight_dtype, bias_dtype;
    const Context &context;
    pn_cuda_workspace *workspace;

    // The type of the packs. It is y's where that holds x exactly, and otherwise the arithmetic's.
    pn_dtype pack_dtype() const {
        const bool fits = call.x_dtype == call.y_dtype || call.x_dtype == PN_U8;
        return call.real == PN_F32 && pn_size(call.y_dtype) == 2 && fits ? call.y_dtype : call.real;
    }

    Scaling scaling() const {
        return {call.scaling, call.eps, std::sqrt(call.eps), call.saved_mean, call.saved_rstd};
    }

    NormArgs arguments(const Layout &layout) const {
        const auto array = [&](const void *data, pn_dtype dtype, int64_t Offsets::*member) {
            return operand(data, dtype,
                           dtype == pack_dtype() &&
                               is_packed(layout, member, data, pn_size(dtype)));
        };
        const auto parameter = [&](const void *data, pn_dtype dtype) {
            const int bytes = pn_size(dtype);
            return operand(data, dtype,
                           (dtype == pack_dtype() || dtype == call.real) &&
                               is_packed(layout, &Offsets::param, data, bytes, bytes));
        };
        return {array(call.x, call.x_dtype, &Offsets::x),
                array(call.y, call.y_dtype, &Offsets::y),
                parameter(call.weight, weight_dtype),
                parameter(call.bias, bias_dtype),
                pn_size(weight_dtype),
                pn_size(bias_dtype),
                call.activation,
                scaling(),
                call.scaling == PN_GIVEN ? nullptr : workspace->data,
                static_cast<const double *>(call.given_mean),
                static_cast<const double *>(call.given_std),
                {},
                layout};
    }

    // Leaves one Affine per result at the front of the workspace.
    int find_affines(const Dims &dims) const {
        int64_t results = 1;
        for (const Dim &dim : dims) results += (dim.size - 1) * dim.result;
        Sink sink{};
        sink.op = PN_MEAN_STD;
        sink.result_dtype = call.real;
        sink.affines = workspace->data;
        sink.scaling = scaling();
        const bool in_double = call.real == PN_F64;
        const bool mean_only = call.scaling == PN_MEAN_ONLY;
        // With no division by the spread, the mean's error counts in full.
        sink.precise = in_double || mean_only;
        const auto fold =
            mean_only && !in_double && pn_is_float(call.x_dtype) ? fold_sum : fold_moments;
        return fold({read_only(dims), call.x, call.x_dtype, nullptr, false, sink}, context,
                    workspace,
                    results * (in_double ? sizeof(Affine<double>) : sizeof(Affine<float>)));
    }

    template <class T> int run_resident(NormArgs args) const {
        const Layout &layout = args.layout;
        const auto direct = [&](const Operand &parameter) {
            const bool known = parameter.dtype == pack_dtype() || parameter.dtype == call.real;
            return !parameter.data || (layout.step.param == 0 ? known : parameter.packed);
        };
        const auto walk = plan_plain(layout, sizeof(T));
        const bool plain =
            walk && args.x.packed && args.y.packed && direct(args.weight) && direct(args.bias);
        if (plain) args.plain = *walk;
        return launch(plain ? norm_resident<T, true> : norm_resident<T, false>, layout.blocks(),
                      layout.threads, resident_shared_bytes(layout), context, args);
    }

    template <class T> int run() const {
        Dims dims = dims_of(*call.nest);
        if (call.scaling == PN_GIVEN) {
            // Where the orders differ (HWC to CHW), scattered reads cost less than scattered
            // writes.
            dims = in_output_order(dims);
        } else if (const auto layout = plan_resident(dims, sizeof(T), context.device)) {
            return run_resident<T>(arguments(*layout));
        } else {
            PN_TRY(find_affines(dims));
        }
        const Layout layout = plan_apply(dims, sizeof(T), context.device);
        return launch(layout.across ? apply_across<T> : apply_along<T>, layout.blocks(),
                      layout.threads, 0, context, arguments(layout));
    }
};

} // namespace
} // namespace pn

int pn_cuda_norm(const pn_norm_args *args, pn_dtype weight_dtype, pn_dtype bias_dtype,
                 pn_cuda_queue queue, pn_cuda_workspace *workspace) {
    using namespace pn;
    return on_queue(queue, [&](const Context &context) {
        const Norm norm{*args, weight_dtype, bias_dtype, context, workspace};
        return with_float_type(norm.pack_dtype(), [&](auto type) {
            return norm.run<typename decltype(type)::type>();
        });
    });
}

// The second pass of a norm: applies statistics that a fold has found or the caller has given.
// Blocks run from the end of the array, which the fold has just left in the cache.
#pragma once

#include "output.cuh"
#include "plan.h"

namespace pn {

template <class Real> PN_OUTLINED Affine<Real> given_affine(double mean, double std) {
    if (std == 0) return {0, 0, 0, 0};
    const Real scale = safe_scale(Real(std::fabs(std)));
    return centring(mean, scale, Real(1 / (std * scale)));
}

template <class Real> PN_DEVICE Affine<Real> affine_of(const NormArgs &args, int64_t result) {
    if (args.affines) return static_cast<const Affine<Real> *>(args.affines)[result];
    return given_affine<Real>(args.given_mean[result], args.given_std[result]);
}

template <class T, bool Across> PN_DEVICE Cursor cursor_from_the_end(const Layout &layout) {
    const Tile tile = Tile::of<Across>(layout, gridDim.x - 1 - blockIdx.x);
    return Cursor::of<Across>(layout, tile, Pack<T>::kLanes);
}

// Calls visit(pack, place, count) for each of a thread's packs.
template <class T, class Visit>
PN_DEVICE void stream(const NormArgs &args, const Cursor &cursor, Visit visit) {
    const Layout &layout = args.layout;
    cursor.each(layout, [&](Place place) {
        Batch<T, kDepth, true> batch(layout, args.x, cursor, place);
#pragma unroll 1
        for (int i = 0; i < kDepth && place.inner < layout.turns; i++, jump(layout, place)) {
            const int count = cursor.lanes_at(layout, place);
            visit(batch.take(i, layout, args.x, place, count), place, count);
        }
    });
}

template <class T>
__global__ void __launch_bounds__(kThreads, 6) apply_along(const __grid_constant__ NormArgs args) {
    const Cursor cursor = cursor_from_the_end<T, false>(args.layout);
    const auto affine = affine_of<Value<T>>(args, cursor.line.result);
    stream<T>(args, cursor, [&](const Pack<T> &pack, const Place &place, int count) {
        write_along(args, pack, affine, place, count);
    });
}

template <class Real> struct Column {
    Affine<Real> affine;
    Real weight, bias;
};

template <class T>
PN_OUTLINED Column<Value<T>> column_at(const NormArgs &args, int64_t result, int64_t param,
                                       int64_t index) {
    const Place place = locate(args.layout, args.layout.columns, index, {0, 0, 0, result, param});
    Parameters<T> parameters;
    parameters.load(args, place.param, 0, 1);
    return {affine_of<Value<T>>(args, place.result), parameters.weights[0], parameters.biases[0]};
}

template <class T>
__global__ void __launch_bounds__(kThreads, 4) apply_across(const __grid_constant__ NormArgs args) {
    constexpr int lanes = Pack<T>::kLanes;
    const Layout &layout = args.layout;
    const Cursor cursor = cursor_from_the_end<T, true>(layout);
    if (cursor.begin >= cursor.end) return;

    Affine<Value<T>> affines[lanes];
    Parameters<T> parameters;
#pragma unroll
    for (int lane = 0; lane < lanes; lane++) {
        const int64_t index = cursor.line.inner * lanes + lesser(lane, cursor.lanes - 1);
        const auto column = column_at<T>(args, cursor.line.result, cursor.line.param, index);
        affines[lane] = column.affine;
        parameters.weights[lane] = column.weight, parameters.biases[lane] = column.bias;
    }
    stream<T>(args, cursor, [&](const Pack<T> &pack, const Place &place, int count) {
        if (layout.walk_moves_params) parameters.load(args, place.param, 0, 1);
        write_pack(args, pack, [&](int lane) { return affines[lane]; }, parameters, place, count);
    });
}

} // namespace pn

from libc.stdint cimport int64_t, uint8_t


cdef extern from "pynorm.h" nogil:
    ctypedef enum pn_status:
        PN_OK
        PN_NO_MEMORY
        PN_NOTHING_SELECTED

    ctypedef enum pn_dtype:
        PN_F32
        PN_F64

    ctypedef enum pn_scaling:
        PN_GIVEN

    ctypedef enum pn_activation:
        pass

    ctypedef enum pn_reduction:
        PN_MEAN_STD

    ctypedef struct pn_dim:
        int64_t size
        int64_t step[6]

    ctypedef struct pn_nest:
        int rank
        pn_dim dims[64]

    ctypedef struct pn_norm_args:
        const pn_nest *nest
        const void *x
        void *y
        pn_dtype x_dtype, y_dtype, real
        pn_scaling scaling
        pn_activation activation
        double eps
        const void *weight
        const void *bias
        const void *given_mean
        const void *given_std
        pn_dtype mean_dtype, std_dtype
        void *saved_mean
        void *saved_rstd
        bint y_is_reused

    ctypedef union pn_partial:
        pass

    ctypedef struct pn_finish_args:
        pn_reduction op
        pn_dtype x_dtype, result_dtype
        bint skipna
        double ddof
        const void *initial
        void *result
        double *std
        bint std_squared

    ctypedef struct pn_reduce_args:
        const pn_nest *nest
        const void *x
        const uint8_t *mask
        pn_partial *partials
        pn_finish_args finish

    pn_status pn_norm(const pn_norm_args *args)
    void pn_convert(void *to, pn_dtype real, const void *source, pn_dtype dtype, int64_t count)
    bint pn_has_zero(const void *values, pn_dtype dtype, int64_t count)
    pn_status pn_reduce(const pn_reduce_args *args)
    pn_status pn_finish(const pn_finish_args *args, const pn_partial *partials, int64_t count)
    pn_status pn_merge(
        pn_reduction op, pn_dtype x_dtype, pn_partial *into, const pn_partial *other, int64_t count
    )

    const char *pn_isa()
    bint pn_set_isa(const char *name)
    bint pn_has_openmp()
    void pn_set_num_threads(int count)
    int pn_get_num_threads()
    void pn_note_fork()


cdef extern from "core/schedule.h" nogil:
    void pn_watch_schedules(bint watch)
    const char *pn_noted_schedule(int index)

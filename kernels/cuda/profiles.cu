// MPdist profiles, for snippets. The method is that of cpu/profiles/sweep.py, with a warp for the
// lanes: a lane holds ROWS adjacent rows of the segment in registers. ROWS is set when compiling.

constexpr int UNROLLED = ROWS <= 32 ? ROWS : 1;
#define EACH_ROW(v) _Pragma("unroll UNROLLED") for (int v = 0; v < ROWS; v++)

constexpr int HEIGHT = ROWS * WARP;
constexpr int STRIPE = 8;  // columns whose suffix minima are taken together
constexpr float FAR = 1e30f;

struct alignas(16) Inner {  // an inner window
    double f, g;            // cov(i, j) = cov(i - 1, j - 1) + f(i) g(j) + g(i) f(j)
    double scale, norm;     // scale is 1 / norm, or 0 if the window is flat
    double centre, residue; // their sum is the mean

    __device__ double deviation(double point) const { return (point - centre) - residue; }
};

struct Run { i64 first, stop; };  // of windows, none of them missing

struct Sweep {
    const double* points;
    const Inner* inners;
    i64 inner, width, rank;
    double fall, zero;
    const i64 *segments, *places;  // out[places[s] + window] is segment s's entry for the window
    i64 segment_count;
    const Run* runs;
    i64 run_count;
    u64* next_task;
    float* out;
    float* gaps;  // for each warp, `columns` of HEIGHT: gaps, stripes and seeds
    i64 columns;
};

// A thread a window, in two passes.
extern "C" __global__ void describe_inner(const double* points, i64 count, i64 length, Inner* out) {
    i64 i = thread_number();
    if (i >= count) return;
    Moments rough{points[i]};
    rough.add(points, i, i + length);
    Moments m{rough.anchor + rough.sum / length};
    m.add(points, i, i + length);
    double residue = m.sum / length, norm = sqrt(m.squares - residue * m.sum);
    bool shaped = norm > 0 && !is_flat(rough.low, rough.high);
    out[i] = {0, 0, shaped ? 1 / norm : 0, norm, m.anchor, residue};
}

extern "C" __global__ void slide_terms(const double* points, i64 count, i64 length, Inner* out) {
    i64 i = thread_number() + 1;
    if (i >= count) return;
    double entering = points[i + length - 1], leaving = points[i - 1];
    out[i].f = (entering - leaving) / 2;
    out[i].g = out[i].deviation(entering) + out[i - 1].deviation(leaving);
}

__device__ double covariance(const Sweep& s, i64 i, i64 j) {
    const double *a = s.points + i, *b = s.points + j;
    double a_centre = s.inners[i].centre, a_residue = s.inners[i].residue;
    double b_centre = s.inners[j].centre, sum = 0;
#pragma unroll 4
    for (int k = 0; k < (int)s.inner; k++) sum += ((a[k] - a_centre) - a_residue) * (b[k] - b_centre);
    return sum;
}

// Gaps are not negative, so they order as their bits do.
__device__ inline float warp_least(float gap) { return __int_as_float(warp_min(__float_as_int(gap))); }
__device__ inline float warp_most(float gap) { return __int_as_float(warp_max(__float_as_int(gap))); }

// Steps from a near guess toward the value at `rank` among the warp's minima, one way only.
template <bool UP>
__device__ __forceinline__ float step_to_rank(const float (&rows)[ROWS], const float (&columns)[ROWS],
                                              int rank, float guess) {
    while (true) {
        int beyond = 0;
        float nearest = UP ? FAR : 0;
        auto compare = [&](float value) {
            if (UP ? value > guess : value < guess)
                beyond++, nearest = UP ? fminf(nearest, value) : fmaxf(nearest, value);
        };
        EACH_ROW(v) compare(rows[v]), compare(columns[v]);
        if (warp_sum(beyond) <= (UP ? 2 * HEIGHT - 1 - rank : rank)) return guess;
        guess = UP ? warp_least(nearest) : warp_most(nearest);
    }
}

// Turns `count` columns, from `last` backward, into their minima with all that follows them.
__device__ __forceinline__ void take_suffix_minima(float* last, int count, const float* following) {
    EACH_ROW(v) {
        float held[STRIPE], least = following ? following[v * WARP] : FAR;
#pragma unroll
        for (int k = 0; k < STRIPE; k++) held[k] = k < count ? last[v * WARP - k * HEIGHT] : FAR;
#pragma unroll
        for (int k = 0; k < STRIPE; k++)
            if (k < count) last[v * WARP - k * HEIGHT] = least = fminf(least, held[k]);
    }
}

// Writes one segment's profile at a run of windows.
//
// Row minima over the last `width` columns are the lesser of a prefix of this block of columns and
// a suffix of the last (van Herk). To cross to memory once each way, suffixes are taken a stripe at
// a time, just before use, from `stripes`, which holds the suffix minima of whole stripes.
__device__ __forceinline__ void sweep_run(const Sweep& s, i64 segment, Run run, float* gaps,
                                          float* profile) {
    const int lane = lane_number(), width = s.width, stripe_count = (width + STRIPE - 1) / STRIPE;
    const float zero = s.zero;
    float* stripes = gaps + width * HEIGHT;
    // The direct rows' covariances with the next WARP columns.
    double* seeds = (double*)(stripes - lane + stripe_count * HEIGHT);
    bool is_direct[ROWS];
    double f[ROWS], g[ROWS], scale[ROWS], covariances[ROWS];
    float shift[ROWS], prefix[ROWS], in_stripe[ROWS], column_minima[ROWS];
    EACH_ROW(v) {
        bool is_row = lane * ROWS + v < width;
        Inner row = s.inners[segment + (is_row ? lane * ROWS + v : 0)];
        f[v] = row.f, g[v] = row.g, scale[v] = is_row ? row.scale : 0;
        // A flat window is all zeros: its gap is 1/2 from a shaped one, and 0 from its like.
        shift[v] = !is_row ? FAR : row.scale ? 0 : -0.5f;
        prefix[v] = in_stripe[v] = column_minima[v] = FAR;
        covariances[v] = 0, is_direct[v] = false;
        if (!is_row) f[v] = g[v] = 0;
    }

    // A diagonal carries the rounding error of the largest windows it has passed, so a row or
    // column far below the peak since the last such one is computed from its points.
    double peak = 0;
    for (int row = 0; row < width; row++) {
        if (row == 0 || peak * s.inners[segment + row].scale > s.fall) {
            EACH_ROW(v) is_direct[v] |= lane * ROWS + v == row;
            peak = 0;
        }
        peak = fmax(peak, s.inners[segment + row].norm);
    }

    float gap = zero, written = 0;
    int steps = run.stop - run.first + width - 1;
    for (int step = 0, place = 0; step < steps; step++) {
        i64 j = run.first + step;
        Inner column = s.inners[j];
        if (step % WARP == 0) {
            __syncwarp();
            EACH_ROW(v) for (unsigned lanes = __ballot_sync(ALL_LANES, is_direct[v]); lanes; lanes &= lanes - 1) {
                int row = (__ffs(lanes) - 1) * ROWS + v;
                seeds[row * WARP + lane] = covariance(s, segment + row, j + min(lane, steps - 1 - step));
            }
            __syncwarp();
        }
        if (step == 0 || peak * column.scale > s.fall) {
            EACH_ROW(v) covariances[v] = covariance(s, segment + min(lane * ROWS + v, width - 1), j);
            peak = 0;
        } else {
            double before = __shfl_up_sync(ALL_LANES, covariances[ROWS - 1], 1);
            EACH_ROW(v) {
                double moved = fma(g[v], column.f, fma(f[v], column.g, before));
                before = covariances[v];
                covariances[v] = is_direct[v] ? seeds[(lane * ROWS + v) * WARP + step % WARP] : moved;
            }
        }
        peak = fmax(peak, column.norm);

        int stripe = place / STRIPE;
        if (place % STRIPE == 0 && step >= width) {
            int count = min(STRIPE, width - place);
            const float* following = stripe + 1 < stripe_count ? stripes + (stripe + 1) * HEIGHT : nullptr;
            take_suffix_minima(gaps + (place + count - 1) * HEIGHT, count, following);
        }
        float entering = FAR, leaving = FAR, flat_shift = column.scale ? 0 : -0.5f;
        EACH_ROW(v) {
            float cell = (float)fma(covariances[v] * scale[v], -column.scale, 1.0) + (shift[v] + flat_shift);
            gaps[place * HEIGHT + v * WARP] = cell = fmaxf(cell, zero);
            prefix[v] = fminf(prefix[v], cell), in_stripe[v] = fminf(in_stripe[v], cell);
            entering = fminf(entering, cell);
        }
        entering = warp_least(entering);
        EACH_ROW(v) if (v * WARP + lane == place) leaving = column_minima[v], column_minima[v] = entering;
        place++;

        // A column whose least gap is above the answer changes no minimum at or under it.
        int window = step - width + 1;
        bool may_drop = entering < gap, may_rise = __any_sync(ALL_LANES, leaving <= gap) || window == 0;
        if (window >= 0 && (may_drop || may_rise)) {
            const float* suffix = place % STRIPE ? gaps + place * HEIGHT : stripes + (stripe + 1) * HEIGHT;
            float row_minima[ROWS];
            EACH_ROW(v) row_minima[v] = place < width ? fminf(prefix[v], suffix[v * WARP]) : prefix[v];
            float before = gap;
            if (may_drop) gap = step_to_rank<false>(row_minima, column_minima, s.rank, gap);
            if (may_rise && gap == before) gap = step_to_rank<true>(row_minima, column_minima, s.rank, gap);
        }
        if (window >= 0) {
            if (window % WARP == lane) written = gap;
            bool is_last = step == steps - 1;
            if ((window % WARP == WARP - 1 || is_last) && lane <= window % WARP)
                profile[run.first + window / WARP * WARP + lane] = written > zero ? sqrt(2.0 * s.inner * written) : 0;
        }

        if (place % STRIPE == 0 || place == width)
            EACH_ROW(v) stripes[stripe * HEIGHT + v * WARP] = in_stripe[v], in_stripe[v] = FAR;
        if (place == width) {
            for (int stop = stripe_count; stop > 0; stop -= STRIPE) {
                float* last = stripes + (stop - 1) * HEIGHT;
                take_suffix_minima(last, min(STRIPE, stop), stop < stripe_count ? last + HEIGHT : nullptr);
            }
            EACH_ROW(v) prefix[v] = FAR;
            place = 0;
        }
    }
}

extern "C" __global__ void __launch_bounds__(BLOCK, ROWS <= 4 ? 6 : 1) sweep(const Sweep s) {
    float* gaps = s.gaps + thread_number() / WARP * s.columns * HEIGHT + lane_number();
    while (true) {
        u64 task = __shfl_sync(ALL_LANES, lane_number() == 0 ? atomicAdd(s.next_task, 1) : 0, 0);
        if (task >= s.segment_count * s.run_count) return;
        i64 number = task % s.segment_count;
        sweep_run(s, s.segments[number], s.runs[task / s.segment_count], gaps, s.out + s.places[number]);
    }
}

// A warp a row and `share` of its columns. The host adds the shares up, always in the same order.
extern "C" __global__ void sum_areas(const float* profiles, i64 rows, i64 columns, const float* cover,
                                     i64 shares, double* areas) {
    i64 warp = thread_number() / WARP, row = warp / shares;
    if (row >= rows) return;
    double sum = 0;
    for (i64 at = warp % shares * WARP + lane_number(); at < columns; at += shares * WARP)
        sum += fminf(profiles[row * columns + at], cover[at]);
    sum = warp_sum(sum);
    if (lane_number() == 0) areas[warp] = sum;
}

// A thread a block of entries.
extern "C" __global__ void summarize(const float* entries, i64 blocks, i64 block, float* summary) {
    i64 at = thread_number();
    if (at >= blocks) return;
    float least = infinity(), greatest = 0;
    double sum = 0;
    for (i64 k = at * block; k < (at + 1) * block; k++)
        if (entries[k] == entries[k])
            least = fminf(least, entries[k]), greatest = fmaxf(greatest, entries[k]), sum += entries[k];
    summary[at] = least, summary[blocks + at] = greatest, summary[2 * blocks + at] = sum;
}

// The float32 filter of the DTW scan: see cpu/dtw/rounds.py, and plan.py for units and slack.
//
// A warp takes 32 adjacent windows, which tend to stand or fall together, through LB_Kim, LB_Keogh
// and DTW (Kraeva and Zymbler's cascade). Points are normalised in float64 and rounded once.

constexpr int ROWS = 16;      // of the DTW matrix, swept at once in registers
constexpr int COLUMNS = 4;    // to a step, so that cells need not wait for each other
constexpr int CORNER = 4;     // the most rows and columns at each end that LB_Kim looks at
constexpr int RUN = 8;        // adjacent points that LB_Keogh takes at once
constexpr int NARROWING = 8;  // of the band, for a quick first cutoff
constexpr float FAR = 1e12f;
constexpr float BEYOND = 3.4e38f;  // more than any limit; adding a squared gap leaves it finite

struct Piece { i64 query, begin, first, stop, end; };

struct Candidate { u64 place; double estimate; };  // place: piece << 40 | window

struct Tally { u64 found, missing, flat; };

struct alignas(16) Step { float cost[COLUMNS]; };  // of one row

struct Scan {
    const double* points;
    Tally* tally;
    double* cutoffs;
    const Piece* pieces;
    i64 normalize, best_only;
    // Of the queries, as in `Queries` and `Plan`:
    const i64 *offsets, *radius;
    const float *shape, *lower, *upper;
    const i64 *probe_start, *probe_size, *corner;
    const double *center, *scale, *slack, *margin;
    Candidate* found;
    i64 room;   // in `found`
    i64 steps;  // in the longest row
};

// Costs are never negative, so they order as integers, of which newer GPUs compare three at once.
__device__ inline float least_of(float a, float b, float c) {
    return __int_as_float(min(min(__float_as_int(a), __float_as_int(b)), __float_as_int(c)));
}

// One lane's window against the warp's query.
struct Pairing {
    const Scan& scan;
    i64 query;
    const float *shape, *lower, *upper;
    int length;
    int probed_first, probed_stop;  // the points that LB_Keogh covers
    const double* window;
    Shape to_units;

    __device__ float point(i64 k) const { return fminf(fmaxf(to_units(window[k]), -FAR), FAR); }

    __device__ float outside_envelope(i64 k, float value) const {
        float gap = value - fminf(fmaxf(value, lower[k]), upper[k]);
        return gap * gap;
    }

    // The least cost of a path out of the `depth` rows and columns at one end.
    __device__ float corner(int end, int step, int depth) const {
        float costs[CORNER], least = BEYOND;
#pragma unroll
        for (int i = 0; i < CORNER; i++) {
            float value = point(end + step * min(i, depth - 1));
            float diagonal = i ? BEYOND : 0, left = BEYOND;
#pragma unroll
            for (int j = 0; j < CORNER; j++) {
                float gap = max(i, j) < depth ? value - shape[end + step * j] : 0;
                float up = i ? costs[j] : BEYOND;
                left = costs[j] = fmaf(gap, gap, least_of(diagonal, up, left)), diagonal = up;
                if (max(i, j) == CORNER - 1) least = fminf(least, left);
            }
        }
        return least;
    }

    // As plan.filter_limit; other warps may lower the cutoff at any time.
    __device__ float limit() const {
        double cutoff = *(volatile double*)(scan.cutoffs + query);
        double root = (cutoff * scan.scale[query] + scan.slack[query]) * scan.margin[query];
        return fmin(root * root, 3e38);
    }

    // Lowers the cutoff to what a path of this cost proves, as plan.distance_bounds.
    __device__ void tighten(float squared) const {
        double root = sqrt((double)squared);
        double at_most = (root * scan.margin[query] + scan.slack[query]) / scan.scale[query];
        if (root < FAR / 2) atomicMin((u64*)scan.cutoffs + query, (u64)__double_as_longlong(at_most));
    }

    __device__ float unwarped(int k) const { return (point(k) - shape[k]) * (point(k) - shape[k]); }
};

// Moves ROWS rows on by a step from column j. It turns the step of the row above into the last row's.
template <bool AT_EDGE>
__device__ __forceinline__ void next_step(const Pairing& p, float (&costs)[ROWS],
                                          const float (&points)[ROWS], float& corner, Step& step, int j,
                                          int from_edge, int band_width) {
    auto rows_before = [](int k) { return (1u << min(max(k, 0), ROWS)) - 1; };
#pragma unroll
    for (int c = 0; c < COLUMNS; c++) {
        float query = AT_EDGE && j + c >= p.length ? BEYOND : p.shape[j + c];
        unsigned in_band = rows_before(from_edge + c + 1) & ~rows_before(from_edge + c - band_width);
        float diagonal = corner, up = corner = step.cost[c];
#pragma unroll
        for (int k = 0; k < ROWS; k++) {
            float gap = points[k] - query, left = costs[k];
            up = fmaf(gap, gap, least_of(diagonal, left, up));
            if (AT_EDGE && !(in_band >> k & 1)) up = BEYOND;
            costs[k] = up, diagonal = left;
        }
        step.cost[c] = up;
    }
}

// Returns the squared DTW distance, or BEYOND once it must pass the limit. The window's points are
// the rows; `rest` bounds the cost of the probed ones, and `tail` that of the last corner. Only the
// steps in which some live lane is within its limit are swept.
__device__ __forceinline__ float warp_dtw(const Pairing& p, int radius, bool live, float rest,
                                          float tail, Step* row) {
    float rounding = rest * p.length * 0x1p-22f;  // of taking terms out of `rest` again
    int first = 0, last = -1;                     // the live steps of the row above
    auto above = [&](int s) { return s <= last ? row[s * WARP] : Step{BEYOND, BEYOND, BEYOND, BEYOND}; };
    // The first block begins with padding, in which row -1 holds the path's start.
    for (int top = (p.length - 1) % ROWS + 1 - ROWS; top < p.length; top += ROWS) {
        int s = max(first, (top - radius) / COLUMNS), stop = min(p.length, top + ROWS + radius);
        float corner = top == 0 ? 0 : s > first ? above(s - 1).cost[COLUMNS - 1] : BEYOND;
        Step next = above(s);  // fetched early, to hide the latency
        float limit = p.limit(), points[ROWS], costs[ROWS];
#pragma unroll
        for (int k = 0; k < ROWS; k++) {
            int i = top + k;
            points[k] = i < 0 ? infinity() : p.point(i);
            costs[k] = i == -1 ? 0 : BEYOND;
            if (p.probed_first <= i && i < p.probed_stop) rest -= p.outside_envelope(i, points[k]);
        }
        float to_come = top + ROWS <= p.length - CORNER ? fmaxf(rest - rounding, 0) + tail : 0;
        float allowed = live ? limit - to_come : -1;

        int first_live = p.length, last_live = -1;
        for (int j = s * COLUMNS; j < stop; j += COLUMNS, s++) {
            Step step = next;
            next = above(s + 1);
            int from_edge = j - top + radius;
            if (ROWS - 1 <= from_edge && j + COLUMNS <= min(top + radius + 1, p.length))
                next_step<false>(p, costs, points, corner, step, j, 0, 0);
            else
                next_step<true>(p, costs, points, corner, step, j, from_edge, 2 * radius);
            row[s * WARP] = step;
            if (fminf(least_of(step.cost[0], step.cost[1], step.cost[2]), step.cost[3]) <= allowed)
                first_live = min(first_live, s), last_live = s;
            if (s >= last) {
                float least = corner;
#pragma unroll
                for (int k = 0; k < ROWS; k += 2) least = least_of(least, costs[k], costs[k + 1]);
                if (!__any_sync(ALL_LANES, least <= allowed)) break;
            }
        }
        live = last_live >= 0;
        first = warp_min(first_live), last = warp_max(last_live);
        if (last < 0) return BEYOND;
    }
    int end = p.length - 1;
    return live && last == end / COLUMNS ? row[last * WARP].cost[end % COLUMNS] : BEYOND;
}

// Returns the window's estimate in a band of at most the query's radius, or BEYOND.
__device__ __forceinline__ float estimate(const Pairing& p, int radius, bool live, Step* row) {
    int depth = min(p.probed_first, CORNER), probed = p.probed_stop - p.probed_first;
    float limit = p.limit();
    if (!__any_sync(ALL_LANES, live && p.unwarped(0) + p.unwarped(p.length - 1) <= limit)) return BEYOND;
    float tail = p.corner(p.length - 1, -1, depth);
    float corners = tail + p.corner(0, 1, depth), between = 0;
    const i64* starts = p.scan.probe_start + p.scan.offsets[p.query];
    int size = p.scan.probe_size[p.query], size_bits = __ffs(size) - 1;
    for (int done = 0;; done += RUN) {
        live = live && corners + between <= limit;
        if (!__any_sync(ALL_LANES, live)) return BEYOND;
        if (done >= probed) return warp_dtw(p, radius, live, between, tail, row);
        // The most telling probes go first, unless they are shorter than a run.
        i64 run = size < RUN ? p.probed_first + done : starts[done >> size_bits] + (done & size - 1);
#pragma unroll
        for (int k = 0; k < RUN; k++) between += p.outside_envelope(run + k, p.point(run + k));
    }
}

// Warps take groups of windows from all the launch's pieces in turn, so that the cutoffs tighten
// early; it `opens` the search if there are none yet. `scratch` begins with a count of the groups
// taken, and after WARP steps has a row for each lane.
extern "C" __global__ void __launch_bounds__(BLOCK, 4)
sift(const Scan scan, Step* scratch, i64 first_piece, i64 pieces, i64 first_group, i64 stop_group,
     i64 opens) {
    Step* row = scratch + (1 + thread_number() / WARP * scan.steps) * WARP + lane_number();
    int missing = 0, flat = 0;
    while (true) {
        u64 group = lane_number() == 0 ? atomicAdd((u64*)scratch, 1) : 0;
        group = first_group + __shfl_sync(ALL_LANES, group, 0);
        if (group >= stop_group) break;
        u64 number = first_piece + (unsigned)group % (unsigned)pieces;
        Piece piece = scan.pieces[number];
        i64 first = piece.begin + (i64)((unsigned)group / (unsigned)pieces) * WARP;
        if (first >= piece.end) continue;

        i64 query = piece.query, offset = scan.offsets[query], at = first + lane_number();
        int length = scan.offsets[query + 1] - offset;
        i64 window = min(at, piece.end - 1);
        Shape shape = describe(scan.points, first, window, length, 0);
        bool is_missing = shape.inverse == Shape::MISSING;
        bool is_flat = scan.normalize && shape.inverse == Shape::FLAT;
        if (piece.first <= at && at < piece.stop) missing += is_missing, flat += is_flat;
        if (scan.normalize) shape.inverse *= sqrt((double)length);
        else shape = {scan.center[query], scan.scale[query], 0, 1};

        int corner = scan.corner[query], radius = scan.radius[query];
        int probed = (length - 2 * corner) & -max((int)scan.probe_size[query], RUN);
        Pairing p{scan, query, scan.shape + offset, scan.lower + offset, scan.upper + offset,
                  length, corner, corner + probed, scan.points + window, shape};
        bool live = at < piece.end && !is_missing && !is_flat;

        // A warp's first DTW would run unpruned, so no band at all and a narrow one go before it.
        int band = radius;
        if (opens) {
            float cost = live ? 0 : BEYOND;
#pragma unroll 8
            for (int k = 0; k < length; k++) cost += p.unwarped(k);
            cost = warp_min(cost);
            if (lane_number() == 0) p.tighten(cost);
            if (radius >= NARROWING * COLUMNS) band = radius / NARROWING;
        }
        opens = false;
        float squared;
        for (;; band = radius) {
            squared = estimate(p, band, live, row);
            if (scan.best_only && squared <= p.limit()) p.tighten(squared);
            if (band == radius) break;
        }
        if (squared > p.limit()) continue;
        u64 place = atomicAdd(&scan.tally->found, 1);
        if (place < scan.room) scan.found[place] = {number << 40 | at, squared};
    }
    if (missing) atomicAdd(&scan.tally->missing, missing);
    if (flat) atomicAdd(&scan.tally->flat, flat);
}

// The float32 filter of the DTW scan: see cpu/dtw/rounds.py, and plan.py for units and slack.
//
// A warp takes 32 adjacent windows, which tend to stand or fall together, through LB_Kim, LB_Keogh
// and DTW (Kraeva and Zymbler's cascade). Points are normalised in float64 and rounded once.

constexpr int ROWS = 16;  // of the DTW matrix, swept at once in registers
constexpr float FAR = 1e12f;
constexpr float BEYOND = 3.4e38f;  // more than any limit; adding a squared gap leaves it finite

struct Piece { i64 query, begin, first, stop, end; };

struct Candidate { u64 place; double estimate; };  // place: piece << 40 | window

struct Tally { u64 next_group, found, missing, flat; };

struct Scan {
    const double* points;
    const Piece* pieces;
    i64 piece_count, normalize, best_only;
    // Of the queries, as in `Queries` and `Plan`:
    const i64 *offsets, *radius;
    const float *shape, *lower, *upper;
    const i64* order;
    const double *center, *scale, *slack, *margin;
    double* cutoffs;
    Tally* tally;
    Candidate* found;
    i64 room;     // in `found`
    float* rows;  // for each warp, `longest` columns of WARP costs
    i64 longest;
};

// One lane's window against the warp's query.
struct Pairing {
    const Scan& scan;
    i64 query;
    const float *shape, *lower, *upper;
    int length, radius;
    const double* window;
    Shape to_units;

    __device__ float point(int k) const { return fminf(fmaxf(to_units(window[k]), -FAR), FAR); }

    __device__ float outside_envelope(int k, float value) const {
        float gap = value - fminf(fmaxf(value, lower[k]), upper[k]);
        return gap * gap;
    }

    // The least cost of the first or last two cells of a path.
    __device__ float corner(int end, int step) const {
        float outer = point(end), inner = point(end + step), gap = outer - shape[end];
        float second = fminf(fabsf(inner - shape[end]), fabsf(outer - shape[end + step]));
        second = fminf(second, fabsf(inner - shape[end + step]));
        return gap * gap + second * second;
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

    __device__ float unwarped_cost() const {
        float cost = 0;
        for (int k = 0; k < length; k++) cost += (point(k) - shape[k]) * (point(k) - shape[k]);
        return cost;
    }
};

// Moves ROWS rows on by a column. `diagonal` and `up` come from the row above them.
template <bool AT_BAND_EDGE>
__device__ __forceinline__ void next_column(float (&costs)[ROWS], const float (&points)[ROWS],
                                            float query, float diagonal, float up, int from_edge,
                                            unsigned band_width) {
#pragma unroll
    for (int k = 0; k < ROWS; k++) {
        float gap = points[k] - query, left = costs[k];
        up = fmaf(gap, gap, fminf(fminf(diagonal, left), up));
        if (AT_BAND_EDGE && (unsigned)(from_edge - k) > band_width) up = BEYOND;
        costs[k] = up, diagonal = left;
    }
}

// Returns the squared DTW distance, or BEYOND once it must pass the limit. The window's points are
// the rows; `rest` bounds the cost of those from the third on. Only the columns in which some live
// lane is within its limit are swept.
__device__ __forceinline__ float warp_dtw(const Pairing& p, bool live, float rest, float tail,
                                          float* row) {
    float rounding = rest * p.length * 0x1p-22f;  // of taking terms out of `rest` again
    int first = 0, last = -1;                     // the live columns of the row above
    // The first block begins with padding, in which row -1 holds the path's start.
    for (int top = (p.length - 1) % ROWS + 1 - ROWS; top < p.length; top += ROWS) {
        float points[ROWS], costs[ROWS];
#pragma unroll
        for (int k = 0; k < ROWS; k++) {
            int i = top + k;
            points[k] = i < 0 ? infinity() : p.point(i);
            costs[k] = i == -1 ? 0 : BEYOND;
            if (2 <= i && i < p.length - 2) rest -= p.outside_envelope(i, points[k]);
        }
        bool before_corner = top + ROWS <= p.length - 2;
        float allowed = live ? p.limit() - (before_corner ? fmaxf(rest - rounding, 0) + tail : 0) : -1;

        int j = max(first, top - p.radius), stop = min(p.length, top + ROWS + p.radius);
        float diagonal = top == 0 ? 0 : j > first && j <= last + 1 ? row[(j - 1) * WARP] : BEYOND;
        int first_live = p.length, last_live = -1;
        auto above = [&](int column) { return column <= last ? row[column * WARP] : BEYOND; };
        float next = above(j), after_next = above(j + 1);  // fetched early, to hide the latency
        for (; j < stop; j++) {
            float up = next;
            next = after_next, after_next = above(j + 2);
            int from_edge = j - top + p.radius;
            if (ROWS - 1 <= from_edge && from_edge <= 2 * p.radius)
                next_column<false>(costs, points, p.shape[j], diagonal, up, 0, 0);
            else
                next_column<true>(costs, points, p.shape[j], diagonal, up, from_edge, 2 * p.radius);
            row[j * WARP] = costs[ROWS - 1], diagonal = up;
            if (costs[ROWS - 1] <= allowed) first_live = min(first_live, j), last_live = j;
            if (j > last && j % 4 == 3) {
                float least = BEYOND;
#pragma unroll
                for (int k = 0; k < ROWS; k++) least = fminf(least, costs[k]);
                if (!__any_sync(ALL_LANES, least <= allowed)) break;
            }
        }
        live = last_live >= 0;
        first = warp_min(first_live), last = warp_max(last_live);
        if (last < 0) return BEYOND;
    }
    return live && last == p.length - 1 ? row[last * WARP] : BEYOND;
}

// Returns the window's estimate, or BEYOND.
__device__ __forceinline__ float estimate(const Pairing& p, bool live, float* row) {
    bool has_corners = p.length >= 4;
    float limit = p.limit(), tail = has_corners ? p.corner(p.length - 1, -1) : 0;
    float corners = has_corners ? tail + p.corner(0, 1) : 0, between = 0;
    const i64* order = p.scan.order + p.scan.offsets[p.query];
    for (int done = 0;; done += 8) {
        live = live && corners + between <= limit;
        if (!__any_sync(ALL_LANES, live)) return BEYOND;
        if (done >= p.length) return warp_dtw(p, live, between, tail, row);
#pragma unroll
        for (int k = done; k < done + 8; k++) {
            int i = k < p.length ? order[k] : 0;
            float cost = p.outside_envelope(i, p.point(i));
            if (2 <= i && i < p.length - 2) between += cost;
        }
    }
}

// Warps take groups of windows from all the pieces in turn, so that the cutoffs tighten early.
extern "C" __global__ void __launch_bounds__(BLOCK, 4) sift(const Scan scan, u64 first_group, u64 stop_group) {
    float* row = scan.rows + thread_number() / WARP * scan.longest * WARP + lane_number();
    int missing = 0, flat = 0;
    bool is_first = true;
    while (true) {
        u64 group = lane_number() == 0 ? atomicAdd(&scan.tally->next_group, 1) : 0;
        group = first_group + __shfl_sync(ALL_LANES, group, 0);
        if (group >= stop_group) break;
        u64 number = (unsigned)group % (unsigned)scan.piece_count;
        Piece piece = scan.pieces[number];
        i64 first = piece.begin + (i64)((unsigned)group / (unsigned)scan.piece_count) * WARP;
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

        Pairing p{scan, query, scan.shape + offset, scan.lower + offset, scan.upper + offset,
                  length, (int)scan.radius[query], scan.points + window, shape};
        bool live = at < piece.end && !is_missing && !is_flat;
        if (scan.best_only && is_first) {  // or else every warp's first DTW would run unpruned
            float cost = warp_min(live ? p.unwarped_cost() : BEYOND);
            if (lane_number() == 0) p.tighten(cost);
        }
        is_first = false;
        float squared = estimate(p, live, row);
        if (scan.best_only && squared <= p.limit()) p.tighten(squared);
        if (squared > p.limit()) continue;
        u64 place = atomicAdd(&scan.tally->found, 1);
        if (place < scan.room) scan.found[place] = {number << 40 | at, squared};
    }
    if (missing) atomicAdd(&scan.tally->missing, missing);
    if (flat) atomicAdd(&scan.tally->flat, flat);
}

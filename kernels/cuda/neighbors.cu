// Nearest neighbours of windows, for discords: see protocol/neighbors.py.
//
// A GPU computes a distance from its points about as fast as it would fetch a recurrence's state,
// so every bound here is a true float64 distance.

constexpr int EACH = 16;           // adjacent windows that a lane scores
constexpr int TILE = EACH * WARP;  // windows that a warp scores at once
constexpr int TERMS = 128;         // points of the query in shared memory at once
constexpr int SPREAD = 8;          // warps' worth of windows, on each side, that may share a witness
constexpr double SAME_SHAPE = 0x1p-25;

struct Search {
    const double* points;
    Shape* shapes;
    u64* witnesses;
    i64 count;  // of windows
    i64 length, normalize;
    i64 start;  // the stream position of window 0
    i64 part, parts, block;

    __device__ bool is_mine(i64 window) const {
        return parts == 1 || (start + window) / block % parts == part;
    }
    __device__ bool is_usable(const Shape& shape) const {
        return shape.inverse != Shape::MISSING && !(normalize && shape.inverse == Shape::FLAT);
    }
    __device__ bool can_pair(i64 i, i64 j) const {
        return 0 <= j && j < count && llabs(i - j) >= length && is_usable(shapes[j]);
    }
    // Tiles are aligned to stream positions, so tile 0 may begin before window 0.
    __device__ i64 tile_of(i64 window) const { return (window + start % TILE) / TILE; }
    __device__ i64 first_of(i64 tile) const { return tile * TILE - start % TILE; }
};

// A witness is one word, so that atomicMin keeps the better of two: the upper half of its distance
// plus one, then its lag. An upper half of zero marks a window that is no suspect at any level.
__device__ inline u64 as_witness(double distance, i64 lag) {
    return (((u64)__double_as_longlong(distance) >> 32) + 1) << 32 | (unsigned)lag;
}
__device__ inline int lag_of(u64 witness) { return (int)(unsigned)witness; }

// A distance rounded for ranking has 42 bits, which leaves 22 to say where it was found.
__device__ inline u64 as_finding(double distance, i64 place) {
    return (u64)__double_as_longlong(distance) << 1 | place;
}
__device__ inline double distance_of(u64 finding) { return __longlong_as_double(finding >> 22 << 21); }
__device__ inline i64 place_of(u64 finding) { return finding & ((1 << 22) - 1); }

__device__ inline double rank_value(double distance) {
    return __longlong_as_double((__double_as_longlong(distance) + (1 << 20)) & -(1LL << 21));
}

__device__ double window_distance(const Search& s, i64 i, i64 j) {
    const double *a = s.points + i, *b = s.points + j;
    int length = s.length;
    if (s.normalize) {
        Shape a_shape = s.shapes[i], b_shape = s.shapes[j];
        double squares = 0;
        for (int k = 0; k < length; k++) {
            double gap = a_shape(a[k]) - b_shape(b[k]);
            squares += gap * gap;
        }
        double distance = sqrt(length * squares);
        return distance < SAME_SHAPE ? 0 : rank_value(distance);
    }
    for (double scale = 1;; scale = MAGNIFIER) {
        double squares = 0;
        for (int k = 0; k < length; k++) {
            double gap = (a[k] - b[k]) * scale;
            squares += gap * gap;
        }
        if (squares > TINY_SQUARES || scale > 1) return rank_value(sqrt(squares) / scale);
    }
}

// A thread a window. `left_out` counts this part's missing and flat windows.
extern "C" __global__ void describe_windows(Search s, double min_std, u64* left_out) {
    i64 i = thread_number(), first = i - lane_number();
    if (first >= s.count) return;
    Shape shape = describe(s.points, first, min(i, s.count - 1), s.length, min_std);
    if (i >= s.count) return;
    s.shapes[i] = shape;
    if (!s.is_usable(shape) && s.is_mine(i)) atomicAdd(left_out + (shape.inverse == Shape::FLAT), 1);
}

// A thread a window. Its witness is the one `kept` from the last pass, or else the last length's.
extern "C" __global__ void carry_witnesses(Search s, const u64* shorter, const u64* kept,
                                           i64 kept_count) {
    i64 i = thread_number();
    if (i >= s.count) return;
    int lag = i < kept_count ? lag_of(kept[i]) : 0;
    if (!s.can_pair(i, i + lag)) lag = lag_of(shorter[i]);
    bool has_room = i >= s.length || i + s.length < s.count;
    if (!s.is_mine(i) || !s.is_usable(s.shapes[i]) || !has_room)
        s.witnesses[i] = 0;
    else if (s.can_pair(i, i + lag))
        s.witnesses[i] = as_witness(window_distance(s, i, i + lag), lag);
    else
        s.witnesses[i] = as_witness(infinity(), 0);
}

// A thread a window. If `sparse`, a warp lists only its suspect with the greatest bound.
// `found` gets the counts of all suspects and of those listed, then up to `room` of them, each as
// the upper half of its witness over its window.
extern "C" __global__ void find_suspects(Search s, const i64* edges, i64 edge_count, i64 sparse,
                                         u64* found, i64 room) {
    const double* levels = (const double*)(edges + edge_count);
    i64 i = thread_number();
    u64 witness = i < s.count ? s.witnesses[i] : 0, upper = witness >> 32;
    int step = 0;
    for (int stop = edge_count; step < stop;) {
        int middle = (step + stop) / 2;
        if (edges[middle] <= i) step = middle + 1; else stop = middle;
    }
    double level = levels[step];
    bool suspect = upper && level < infinity();
    if (suspect && __longlong_as_double((upper - 1) << 32) < level)
        suspect = __longlong_as_double(upper << 32) > level &&
                  window_distance(s, i, i + lag_of(witness)) >= level;

    unsigned suspects = __ballot_sync(ALL_LANES, suspect);
    if (!suspects) return;
    if (lane_number() == 0) atomicAdd(found, __popc(suspects));
    if (sparse) {
        int worst = warp_max(suspect ? (int)upper : 0);
        suspect = lane_number() == __ffs(__ballot_sync(ALL_LANES, suspect && upper == worst)) - 1;
    }
    if (suspect) {
        u64 place = atomicAdd(found + 1, 1);
        if (place < room) found[2 + place] = upper << 32 | i;
    }
}

struct Query {
    i64 window;
    double level;
    union { u64 finding; double distance; };
    i64 neighbor;
};

struct Staged {  // a warp's shared memory; a spare slot after each EACH points avoids bank conflicts
    double points[(TILE + TERMS) / EACH * (EACH + 1)];
    double query[TERMS];
};

// Sets `sums` for a lane's windows: their dot products with the normalised query, or raw their
// squared distances to it. The lane's points slide through registers.
template <bool NORMALIZE>
__device__ __forceinline__ void score(const Search& s, i64 i, i64 first, double center,
                                      Staged& staged, double (&sums)[EACH]) {
    Shape shape = s.shapes[i];
    for (int base = 0; base < s.length; base += TERMS) {
        int terms = min(TERMS, (int)s.length - base);
        __syncwarp();
        for (int k = lane_number(); k < TILE + TERMS; k += WARP) {
            i64 at = first + base + k;
            double point = 0 <= at && at < s.count + s.length - 1 ? s.points[at] : center;
            staged.points[k + k / EACH] = NORMALIZE ? point - center : point;
        }
        for (int k = lane_number(); k < terms; k += WARP)
            staged.query[k] = NORMALIZE ? shape(s.points[i + base + k]) : s.points[i + base + k];
        __syncwarp();

        const double* next = staged.points + lane_number() * (EACH + 1);
        double held[EACH];
#pragma unroll
        for (int w = 0; w < EACH; w++) held[w] = next[w];
        for (int done = 0; done < terms; done += EACH) {
            next += EACH + 1;
#pragma unroll
            for (int k = 0; k < EACH; k++) {
                if (done + k >= terms) break;
                double query = staged.query[done + k];
#pragma unroll
                for (int w = 0; w < EACH; w++) {
                    double point = held[(k + w) % EACH];
                    sums[w] += NORMALIZE ? query * point : (query - point) * (query - point);
                }
                held[k] = next[k];
            }
        }
    }
}

// Returns to the whole warp the earliest nearest window of a tile, if it is within `best`.
__device__ __forceinline__ u64 search_tile(const Search& s, i64 i, i64 tile, i64 since, double best,
                                           Staged& staged) {
    i64 first = s.first_of(tile), mine = first + lane_number() * EACH;
    double sums[EACH] = {}, error = (s.length + 16) * 0x1p-50;
    double center = s.points[max(min(first + TILE / 2, s.count - 1), (i64)0)];
    center = center == center ? center : 0;
    if (s.normalize) score<true>(s, i, first, center, staged, sums);
    else score<false>(s, i, first, center, staged, sums);

    // Each sum becomes a lower bound on the squared distance, and `within` the least upper bound.
    double within = best * best + TINY_SQUARES, root = sqrt((double)s.length);
    unsigned open = 0;
#pragma unroll
    for (int w = 0; w < EACH; w++) {
        if (mine + w < since || !s.can_pair(i, mine + w)) continue;
        double squared = sums[w], doubt = error * squared + TINY_SQUARES;
        if (s.normalize) {
            Shape shape = s.shapes[mine + w];
            double height = fabs(shape.anchor - center + shape.mean) * shape.inverse;
            squared = 2 * s.length * (1 - sums[w] * shape.inverse);
            doubt = 2 * s.length * error * (s.length + root * height);
            if (shape.scale > 1) squared = 0, doubt = infinity();
        }
        within = fmin(within, squared + doubt);
        sums[w] = squared - doubt;
        open |= 1 << w;
    }
    within = warp_min(within) * (1 + 0x1p-29);
#pragma unroll
    for (int w = 0; w < EACH; w++) open &= ~((sums[w] > within) << w);

    u64 found = as_finding(infinity(), 0);
    for (; open; open &= open - 1) {
        i64 j = mine + __ffs(open) - 1;
        found = min(found, as_finding(window_distance(s, i, j), j - first));
    }
    return warp_min(found);
}

// Block (x, y) takes query x through the y-th run of tiles, counted outward from its witness.
// Blocks start in order of y, so most find their query beaten already.
extern "C" __global__ void __launch_bounds__(BLOCK)
scan_tiles(Search s, Query* queries, i64 since, i64 tiles_a_block) {
    __shared__ Staged staged[BLOCK / WARP];
    Query& query = queries[blockIdx.x];
    i64 i = query.window, low = s.tile_of(since), tiles = s.tile_of(s.count - 1) + 1 - low;
    i64 stop = min((blockIdx.y + 1) * tiles_a_block, tiles);
    for (i64 step = blockIdx.y * tiles_a_block + threadIdx.x / WARP; step < stop; step += BLOCK / WARP) {
        u64 finding = __shfl_sync(ALL_LANES, *(volatile u64*)&query.finding, 0);
        if (distance_of(finding) < query.level) return;
        i64 center = max(s.tile_of(i + lag_of(s.witnesses[i])) - low, (i64)0);
        i64 tile = low + (center + tiles + (step % 2 ? (step + 1) / 2 : -step / 2)) % tiles;
        if (!s.is_mine(s.first_of(tile))) continue;
        u64 found = search_tile(s, i, tile, since, distance_of(finding), staged[threadIdx.x / WARP]);
        if (lane_number() == 0) atomicMin(&query.finding, as_finding(distance_of(found), tile));
    }
}

// A warp a query. Finds the window again in the tile that `scan_tiles` chose.
extern "C" __global__ void __launch_bounds__(BLOCK)
name_neighbors(Search s, Query* queries, i64 count, i64 since) {
    __shared__ Staged staged[BLOCK / WARP];
    if (thread_number() / WARP >= count) return;
    Query& query = queries[thread_number() / WARP];
    u64 finding = __shfl_sync(ALL_LANES, query.finding, 0);
    double distance = distance_of(finding);
    i64 tile = place_of(finding), neighbor = -1;
    if (distance < infinity()) {
        u64 found = search_tile(s, query.window, tile, since, distance, staged[threadIdx.x / WARP]);
        neighbor = s.first_of(tile) + place_of(found);
    }
    if (lane_number() == 0) query.neighbor = neighbor, query.distance = distance;
}

// Two warps a query, which offer its neighbour's lag to the windows before and after it.
extern "C" __global__ void adopt_witnesses(Search s, const Query* queries, i64 count) {
    i64 warp = thread_number() / WARP, direction = warp % 2 ? 1 : -1;
    if (warp / 2 >= count) return;
    Query query = queries[warp / 2];
    i64 lag = query.distance < infinity() ? query.neighbor - query.window : 0;
    if (!s.is_mine(query.window)) return;
    if (direction > 0 && lane_number() == 0) {
        // Among equal upper halves the query's own finding must win, or it would stay a suspect.
        u64 witness = as_witness(query.distance, lag);
        if (witness >> 32 <= s.witnesses[query.window] >> 32) atomicExch(s.witnesses + query.window, witness);
        if (query.distance >= query.level) atomicAnd(s.witnesses + query.window, 0xffffffffULL);
    }
    bool helped = lag != 0;
    for (int round = 0; round < SPREAD && __shfl_sync(ALL_LANES, helped, WARP - 1); round++) {
        i64 i = query.window + direction * (1 + round * WARP + lane_number());
        helped = 0 <= i && i < s.count && s.witnesses[i] >> 32 && s.can_pair(i, i + lag);
        if (helped) {
            u64 witness = as_witness(window_distance(s, i, i + lag), lag);
            helped = witness >> 32 < s.witnesses[i] >> 32;
            if (helped) atomicMin(s.witnesses + i, witness);
        }
    }
}

// What all kernels share: sums over a warp, and the statistics of a window.
// Every member of an argument struct takes 8 bytes, which is how gpu.py packs them.

using i64 = long long;
using u64 = unsigned long long;

constexpr int WARP = 32;
constexpr int BLOCK = 128;  // threads, in every launch
constexpr unsigned ALL_LANES = 0xffffffffu;

// As in cpu/distance.py.
constexpr double FLAT_RANGE = 0x1p-50;
constexpr double TINY_SQUARES = 1e-280;
constexpr double MAGNIFIER = 0x1p600;

__device__ inline double infinity() { return __longlong_as_double(0x7ff0000000000000LL); }
__device__ inline int lane_number() { return threadIdx.x % WARP; }
__device__ inline i64 thread_number() { return (i64)blockIdx.x * BLOCK + threadIdx.x; }

template <class T, class Combine>
__device__ T warp_fold(T value, Combine combine) {
    for (int apart = WARP / 2; apart; apart /= 2)
        value = combine(value, __shfl_xor_sync(ALL_LANES, value, apart));
    return value;
}

template <class T>
__device__ T warp_sum(T value) { return warp_fold(value, [](T a, T b) { return a + b; }); }

template <class T>
__device__ T warp_min(T value) { return warp_fold(value, [](T a, T b) { return a < b ? a : b; }); }

template <class T>
__device__ T warp_max(T value) { return warp_fold(value, [](T a, T b) { return a > b ? a : b; }); }

#if __CUDA_ARCH__ >= 800  // one instruction
__device__ inline int warp_sum(int value) { return __reduce_add_sync(ALL_LANES, value); }
__device__ inline int warp_min(int value) { return __reduce_min_sync(ALL_LANES, value); }
__device__ inline int warp_max(int value) { return __reduce_max_sync(ALL_LANES, value); }
#endif

// Maps a window's points to mean 0 and Euclidean norm 1.
struct alignas(16) Shape {
    double anchor;   // one of the window's points, so that an offset costs no digits
    double scale;    // 1, or MAGNIFIER if squares would underflow
    double mean;
    double inverse;  // of the norm; or MISSING or FLAT

    static constexpr double MISSING = -1, FLAT = -2;

    __device__ double operator()(double point) const {
        return ((point - anchor) * scale - mean) * inverse;
    }
};

__device__ inline bool is_flat(double low, double high) {
    return high - low <= FLAT_RANGE * fmax(high, -low);
}

struct Moments {
    double anchor, scale = 1;
    double sum = 0, squares = 0, low = anchor, high = anchor;

    __device__ void add(const double* points, i64 first, i64 stop) {
        for (i64 at = first; at < stop; at++) {
            double point = points[at], offset = (point - anchor) * scale;
            sum += offset;
            squares += offset * offset;
            low = point < low ? point : low;
            high = point > high ? point : high;
        }
    }
};

// A window for each lane. They start less than WARP apart, so most of their points are common to
// all, and the warp goes over those once.
struct Windows {
    const double* points;
    int shift, length;  // this lane's starts at points[shift]

    // Combines a term from each point. `neutral` changes nothing that it is combined with.
    template <class Term, class Combine>
    __device__ double fold(double neutral, Term term, Combine combine) const {
        double common = neutral;
        if (length < WARP) {
            for (int k = 0; k < length; k++) common = combine(common, term(points[shift + k]));
            return common;
        }
        int lane = lane_number(), last = warp_max(shift);
#pragma unroll 4
        for (int k = WARP - 1 + lane; k < length; k += WARP) common = combine(common, term(points[k]));
        // Lane k folds the other points of the window at k: those before the common ones, and after.
        double before = lane < WARP - 1 ? term(points[lane]) : neutral;
        double after = 0 < lane && lane <= last ? term(points[length - 1 + lane]) : neutral;
        for (int apart = 1; apart < WARP; apart *= 2) {
            before = combine(before, __shfl_sync(ALL_LANES, before, min(lane + apart, WARP - 1)));
            after = combine(after, __shfl_sync(ALL_LANES, after, max(lane - apart, 0)));
        }
        double own = __shfl_sync(ALL_LANES, combine(before, after), shift);
        return combine(warp_fold(common, combine), own);
    }
};

// Describes one window a lane. The lanes' windows start less than WARP after `first`.
__device__ inline Shape describe(const double* points, i64 first, i64 window, int length,
                                 double min_std) {
    Windows windows{points + first, (int)(window - first), length};
    double anchor = points[length < WARP ? window : first + WARP - 1], scale = 1;
    auto offset = [&](double point) { return (point - anchor) * scale; };
    auto square = [&](double point) { return offset(point) * offset(point); };
    auto plus = [](double a, double b) { return a + b; };
    double sum = windows.fold(0, offset, plus), squares = windows.fold(0, square, plus);

    bool flat = false;
    double flat_offset = 2 * FLAT_RANGE * anchor;  // no point of a flat window is farther off
    if (__any_sync(ALL_LANES, squares <= length * flat_offset * flat_offset + TINY_SQUARES)) {
        auto same = [](double point) { return point; };
        flat = is_flat(windows.fold(anchor, same, [](double a, double b) { return a < b ? a : b; }),
                       windows.fold(anchor, same, [](double a, double b) { return a > b ? a : b; }));
        if (squares <= TINY_SQUARES && !flat) {
            Moments m{anchor, scale = MAGNIFIER};
            m.add(points, window, window + length);
            sum = m.sum, squares = m.squares;
        }
    }
    if (sum != sum) return {0, 1, 0, Shape::MISSING};
    if (flat) return {0, 1, 0, Shape::FLAT};
    double mean = sum / length, norm = sqrt(squares - mean * sum);
    bool quiet = min_std > 0 && norm / sqrt((double)length) < min_std * scale;
    return {anchor, scale, mean, quiet ? Shape::FLAT : 1 / norm};
}

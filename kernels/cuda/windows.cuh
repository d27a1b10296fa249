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

    __device__ void add(const double* points, i64 first, i64 stop, int step = 1) {
        for (i64 at = first; at < stop; at += step) {
            double point = points[at], offset = (point - anchor) * scale;
            sum += offset;
            squares += offset * offset;
            low = point < low ? point : low;
            high = point > high ? point : high;
        }
    }
};

// Describes one window a lane. The lanes' windows start less than WARP after `first`, so most of
// their points are common to all, and the warp adds those up once.
__device__ inline Shape describe(const double* points, i64 first, i64 window, int length,
                                 double min_std) {
    bool shared = length >= 2 * WARP;
    i64 common = shared ? first + WARP - 1 : window, after = shared ? first + length : window;
    Moments m{points[common]};
    if (shared) {
        m.add(points, common + lane_number(), after, WARP);
        m.sum = warp_sum(m.sum), m.squares = warp_sum(m.squares);
        m.low = warp_min(m.low), m.high = warp_max(m.high);
    }
    m.add(points, window, common);
    m.add(points, after, window + length);

    if (m.sum != m.sum) return {0, 1, 0, Shape::MISSING};
    if (is_flat(m.low, m.high)) return {0, 1, 0, Shape::FLAT};
    if (m.squares <= TINY_SQUARES) {
        m = Moments{m.anchor, MAGNIFIER};
        m.add(points, window, window + length);
    }
    double mean = m.sum / length, norm = sqrt(m.squares - mean * m.sum);
    bool quiet = min_std > 0 && norm / sqrt((double)length) < min_std * m.scale;
    return {m.anchor, m.scale, mean, quiet ? Shape::FLAT : 1 / norm};
}

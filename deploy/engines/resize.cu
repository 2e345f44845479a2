// deploy/preprocess.py on the GPU, in OpenCV's own fixed-point arithmetic. One thread makes one output value.

constexpr int ONE = 2048;

// The two pixels of a line of `length` that sample `place` of `side` lies between, and the second one's weight.
struct Tap {
    int first, second, weight;

    __device__ Tap(int place, int side, int length) {
        int position = (2 * place + 1) * length - side;  // in parts of 2 * side
        position = position < 0 ? 0 : position;
        first = position / (2 * side);
        second = first + 1 < length ? first + 1 : first;
        weight = (position % (2 * side) * ONE + side) / (2 * side);
    }
};

struct Channel {
    const unsigned char* values;
    int width, height, side;

    __device__ int along_row(int row, Tap x) const {
        const unsigned char* line = values + 3 * row * width;
        return (line[3 * x.first] * (ONE - x.weight) + line[3 * x.second] * x.weight) >> 4;
    }

    __device__ int bilinear(int column, int row) const {
        Tap x(column, side, width), y(row, side, height);
        return (((ONE - y.weight) * along_row(y.first, x) >> 16) + (y.weight * along_row(y.second, x) >> 16) + 2) >> 2;
    }

    template <int halvings>
    __device__ int halved(int column, int row) const {
        if constexpr (halvings == 0) {
            return bilinear(column, row);
        } else {
            int sum = 2;
            for (int corner = 0; corner < 4; corner++) {
                sum += halved<halvings - 1>(2 * column + corner % 2, 2 * row + corner / 2);
            }
            return sum >> 2;
        }
    }
};

extern "C" __global__ void resize(
    const unsigned char* frame, unsigned char* pixels, int width, int height, int size, int halvings
) {
    int index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index >= 3 * size * size) return;
    Channel channel{frame + index % 3, width, height, size << halvings};
    int x = index / 3 % size, y = index / 3 / size;
    pixels[index] = halvings == 0 ? channel.halved<0>(x, y)
                  : halvings == 1 ? channel.halved<1>(x, y)
                                  : channel.halved<2>(x, y);
}

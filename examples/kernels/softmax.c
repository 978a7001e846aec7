// OpenMP shares the rows among the threads.
#include <math.h>
#include <stdint.h>

void softmax(const float *restrict x, int64_t rows, int64_t columns, float *restrict y) {
#pragma omp parallel for
    for (int64_t row = 0; row < rows; row++) {
        const float *in = x + row * columns;
        float *out = y + row * columns, maximum = -INFINITY, sum = 0;
#pragma omp simd reduction(max : maximum)
        for (int64_t column = 0; column < columns; column++)
            maximum = in[column] > maximum ? in[column] : maximum;
        for (int64_t column = 0; column < columns; column++)
            sum += out[column] = expf(in[column] - maximum);
        for (int64_t column = 0; column < columns; column++) out[column] /= sum;
    }
}

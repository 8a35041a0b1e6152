// x=f32[41] w=f32[5] y=out:f32[41]
void conv1d(const float *restrict x, const float *restrict w, float *restrict y) {
  for (long i = 0; i < 41; i++) {
    float sum = 0;
    for (long k = 0; k < 5; k++) {
      long at = i + k - 2;
      if (at >= 0 && at < 41)
        sum += x[at] * w[k];
    }
    y[i] = sum;
  }
}

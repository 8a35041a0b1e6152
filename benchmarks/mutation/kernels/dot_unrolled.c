// x=f32[67] y=f32[67] n=67
float dot_unrolled(const float *x, const float *y, long n) {
  float even = 0, odd = 0;
  long i = 0;
  for (; i + 1 < n; i += 2) {
    even += x[i] * y[i];
    odd += x[i + 1] * y[i + 1];
  }
  for (; i < n; i++)
    even += x[i] * y[i];
  return even + odd;
}

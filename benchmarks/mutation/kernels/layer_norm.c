// x=f32[35] y=out:f32[35]
void layer_norm(const float *restrict x, float *restrict y) {
  float sum = 0, squares = 0;
  for (long i = 0; i < 35; i++)
    sum += x[i];
  float mean = sum / 35;
  for (long i = 0; i < 35; i++)
    squares += (x[i] - mean) * (x[i] - mean);
  float deviation = __builtin_sqrtf(squares / 35 + 1e-5f);
  for (long i = 0; i < 35; i++)
    y[i] = (x[i] - mean) / deviation;
}

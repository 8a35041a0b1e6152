// a=f32[6,10] b=f32[10,19] c=inout:f32[6,19]
void gemm(const float *restrict a, const float *restrict b, float *restrict c) {
  for (long i = 0; i < 6; i++)
    for (long j = 0; j < 19; j++) {
      float sum = 0;
      for (long k = 0; k < 10; k++)
        sum += a[i * 10 + k] * b[k * 19 + j];
      c[i * 19 + j] = 1.5f * sum + 0.3f * c[i * 19 + j];
    }
}

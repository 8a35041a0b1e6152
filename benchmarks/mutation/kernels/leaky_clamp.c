// x=inout:f32[43] n=43
void leaky_clamp(float *x, long n) {
  for (long i = 0; i < n; i++) {
    float leaked = x[i] < 0 ? 0.01f * x[i] : x[i];
    x[i] = leaked > 6 ? 6 : leaked;
  }
}

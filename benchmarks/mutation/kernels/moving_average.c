// x=f64[31] y=out:f64[31]
void moving_average(const double *restrict x, double *restrict y) {
  double state = 0;
  for (long i = 0; i < 31; i++)
    y[i] = state = 0.9 * state + 0.1 * x[i];
}
